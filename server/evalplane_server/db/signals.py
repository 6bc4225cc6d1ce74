"""Hints that something changed. One can be lost, so every subscriber also polls."""

import contextlib
from collections.abc import Callable, Iterable, Iterator


class Signals:
    def __init__(self) -> None:
        self._subscribers: dict[str, list[Callable[[], object]]] = {}

    @contextlib.contextmanager
    def subscribed(self, topic: str, wake: Callable[[], object]) -> Iterator[None]:
        subscribers = self._subscribers.setdefault(topic, [])
        subscribers.append(wake)
        try:
            yield
        finally:
            subscribers.remove(wake)
            if not subscribers:
                del self._subscribers[topic]

    def publish_all(self) -> None:
        """For when announcements may have been missed."""
        self.publish(list(self._subscribers))

    def publish(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for wake in self._subscribers.get(topic, ()):
                wake()
