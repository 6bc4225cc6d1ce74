"""A local HTTP server that speaks chat completions from a script, and records its requests.

with ChatServer() as chat:
    chat.script(calls(("look_up", {"id": 7})), says("Found it."), fails(429))
    chat.answer = lambda request: says(request.messages[-1]["content"])  # after the script
"""

import json
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
import pytest

USAGE = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def messages(self):
        return self.body["messages"]


@dataclass
class Response:
    """`body` is JSON, or bytes to send as they are."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class Hang:
    """A step of a script that never answers."""

    def __init__(self):
        self.reached = threading.Event()
        self.hung_up = threading.Event()


def completion(message, finish_reason="stop", usage=USAGE):
    choice = {"index": 0, "message": {"role": "assistant"} | message}
    choices = [choice | {"finish_reason": finish_reason}]
    return Response({"object": "chat.completion", "created": 0, "choices": choices, "usage": usage})


def says(text, **options):
    return completion({"content": text}, **options)


def calls(*named_arguments):
    """Ask for tools, each as (name, arguments). Arguments that are text are sent as they are."""
    tool_calls = [
        {
            "id": f"call_{uuid.uuid4().hex}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            },
        }
        for name, arguments in named_arguments
    ]
    return completion({"content": None, "tool_calls": tool_calls}, "tool_calls")


def fails(status, message="scripted failure"):
    """An error that the client does not retry by itself, so that its caller sees it."""
    headers = {"x-should-retry": "false", "retry-after-ms": "1"}
    return Response({"error": {"message": message, "type": "error"}}, status, headers)


class ChatServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.answer = lambda request: fails(400, "the chat server's script has run out")
        self._steps = deque()

    def script(self, *steps):
        """Queue the next answers: each a Response or a Hang."""
        self._steps.extend(steps)

    def client(self, kind=openai.OpenAI):
        return kind(base_url=self.base_url, api_key="test-key", max_retries=0)

    def next_step(self, request):
        self.requests.append(request)
        try:
            return self._steps.popleft()
        except IndexError:
            return self.answer(request)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        step = self.server.next_step(Request(self.path, headers, sent))
        if isinstance(step, Hang):
            step.reached.set()
            try:
                self.rfile.read(1)
            finally:
                step.hung_up.set()
            return
        body = step.body
        if isinstance(body, dict) and "choices" in body:
            body = {"id": f"chatcmpl-{uuid.uuid4().hex}", "model": sent["model"]} | body
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(step.status)
        usual = {"content-type": "application/json", "content-length": len(content)}
        for name, value in (usual | step.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def chat(monkeypatch):
    """A ChatServer that OPENAI_BASE_URL names. Import it into a conftest or a test module."""
    with ChatServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "test-key")
        yield server
