"""The reviewer's model. It gets no tools, so all that it can do is reply."""

import os

from evalplane.errors import EvalplaneError, InvalidInput
from evalplane.review.budget import Spent
from evalplane.worker import InfrastructureError


class Model:
    def __init__(self, name: str, base_url: str | None, api_key: str | None, spent: Spent) -> None:
        from evalplane import harness  # first, as it says what to install

        self._base_url = base_url or os.environ.get("OPENAI_BASE_URL")
        if not self._base_url:
            raise InvalidInput(
                "no model endpoint is named; give --base-url, or set OPENAI_BASE_URL"
            )
        import openai

        # Local servers want no key, and the client insists on one.
        api_key = api_key or os.environ.get("OPENAI_API_KEY") or "none"
        self._client = openai.OpenAI(base_url=self._base_url, api_key=api_key)
        self._chat = harness.Chat(self._client)
        self._name = name
        self._spent = spent

    def ask(self, instructions: str, data: str) -> str:
        """Raises InvalidInput for a reply that is no chat completion."""
        import openai

        from evalplane.harness import blocking

        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": data}]
        self._spent.model_calls += 1
        try:
            reply = blocking(lambda waiter: self._chat.complete(waiter, self._name, messages))
        except InfrastructureError as error:
            raise InvalidInput(str(error)) from None
        except openai.OpenAIError as error:
            raise EvalplaneError(
                f"asking {self._name} at {self._base_url} failed: {error}"
            ) from None
        for tokens in (reply.input_tokens, reply.output_tokens):
            if tokens is not None:
                self._spent.model_tokens = (self._spent.model_tokens or 0) + tokens
        return reply.text

    def close(self) -> None:
        self._client.close()
