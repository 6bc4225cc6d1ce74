"""The version of a subject that an app should use now."""

import weakref

from evalplane.client.transport import Transport
from evalplane.resolving import Resolution, Resolver


class ResolveCalls(Transport):
    def __init__(self, address: str | None = None, api_key: str | None = None) -> None:
        super().__init__(address, api_key)
        # Weakly, so that a client that is dropped unclosed takes its threads and stream along.
        self._resolver = Resolver(weakref.proxy(self))
        weakref.finalize(self, self._resolver.close)

    def resolve(
        self, subject: str, *, bootstrap: object = ..., sticky_key: object = None
    ) -> Resolution:
        """The subject's live version or, inside a run, the one that the run names.

        `sticky_key` names a session, which keeps one version and may be part of a live trial.
        `bootstrap` becomes the first version. In an outage the answer is the last known version,
        else the bootstrap; only with neither does this raise.
        """
        return self._resolver.resolve(subject, bootstrap, sticky_key)

    async def resolve_async(
        self, subject: str, *, bootstrap: object = ..., sticky_key: object = None
    ) -> Resolution:
        """As `resolve`, but any waiting happens off the event loop."""
        return await self._resolver.resolve_async(subject, bootstrap, sticky_key)

    def close(self) -> None:
        self._resolver.close()
        super().close()
