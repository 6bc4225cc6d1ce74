"""The version of a subject that an app should use now."""

import asyncio
import weakref

from evalplane.client.transport import Transport
from evalplane.resolving import Resolution, Resolver


class ResolveCalls(Transport):
    def __init__(self, address: str | None = None, api_key: str | None = None) -> None:
        super().__init__(address, api_key)
        # Weakly, so that a client that is dropped unclosed takes its threads and stream along.
        self._resolver = Resolver(weakref.proxy(self))
        weakref.finalize(self, self._resolver.close)

    def resolve(self, subject: str, *, bootstrap: object = ...) -> Resolution:
        """The subject's live version or, inside a run, the one that the run names.

        `bootstrap` becomes the first version. In an outage the answer is the last known version,
        else the bootstrap; only with neither does this raise.
        """
        resolver = self._resolver
        return resolver.at_once(subject, bootstrap) or resolver.after_asking(subject, bootstrap)

    async def resolve_async(self, subject: str, *, bootstrap: object = ...) -> Resolution:
        """As `resolve`, but any waiting happens off the event loop."""
        return self._resolver.at_once(subject, bootstrap) or await asyncio.to_thread(
            self._resolver.after_asking, subject, bootstrap
        )

    def close(self) -> None:
        self._resolver.close()
        super().close()
