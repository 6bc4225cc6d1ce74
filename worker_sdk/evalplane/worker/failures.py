"""Whose fault an exception is. Clients' errors are known by their shape, and never imported."""

import contextlib
import errno
import math
import re
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

from evalplane import limits
from evalplane.errors import Unavailable
from evalplane.free_text import storable
from evalplane.v1.runs_pb2 import (
    ERROR_KIND_INFRASTRUCTURE,
    ERROR_KIND_RATE_LIMITED,
    ErrorKind,
    RunError,
)


class InfrastructureError(Exception):
    """Something that the agent needs is down. The run is retried, and no score is lowered."""


class RateLimited(Exception):
    """A provider said to slow down. The run is retried, at no cost to its attempts or scores."""

    def __init__(self, message: str = "", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


_OUTAGE_CLASSES = {
    *("ConnectionError", "gaierror", "SSLError"),  # also those of requests and botocore
    *("URLError", "IncompleteRead"),  # urllib
    "APIConnectionError",  # openai, anthropic
    *("NetworkError", "TimeoutException", "RemoteProtocolError", "ProxyError"),  # httpx
    *("ReadTimeout", "ChunkedEncodingError"),  # requests
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("HTTPClientError", "NoCredentialsError"),  # botocore
    "GoogleAuthError",
}
_OUTAGE_ERRNOS = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ETIMEDOUT)
_NETWORK_PACKAGES = ("socket", "ssl", "aiohttp")
# AWS throttles with a 400, and an error in the middle of a streamed reply comes with a 200.
_STATUS_OF_CODE = {
    "throttling": 429,
    "throttlingexception": 429,
    "toomanyrequestsexception": 429,
    "provisionedthroughputexceededexception": 429,
    "requestlimitexceeded": 429,
    "slowdown": 429,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_PART_CHARACTERS = 3_000


def describe(error: BaseException, otherwise: ErrorKind.ValueType) -> RunError:
    """Return the error as the server stores it, whatever its own methods do."""
    described = RunError(kind=otherwise, message=_message(error))
    with contextlib.suppress(BaseException):
        # A 429 counts even behind an error raised while handling it: it must never lower a score.
        for link in _chain(error, with_context=True):
            if isinstance(link, RateLimited) or _http_status(link) == 429:
                described.kind = ERROR_KIND_RATE_LIMITED
                if 0 <= (seconds := _retry_after(link)) < math.inf:
                    described.retry_after_seconds = seconds
                return described
        if any(_is_outage(link) for link in _chain(error, with_context=False)):
            described.kind = ERROR_KIND_INFRASTRUCTURE
    return described


def _message(error: BaseException) -> str:
    try:
        text = str(error).strip()[:_PART_CHARACTERS]
    except BaseException:
        text = "(its message cannot be shown)"
    headline = type(error).__name__ + (f": {text}" if text else "")
    try:
        trace = "".join(part[:_PART_CHARACTERS] for part in traceback.format_exception(error))
    except BaseException:
        trace = ""
    # The end of a traceback says the most.
    room = limits.ERROR_CHARACTERS - len(headline) - 1
    return storable(f"{headline}\n{trace[-room:]}".rstrip())


def _chain(error: BaseException, *, with_context: bool) -> Iterator[BaseException]:
    seen: set[int] = set()
    pending: list[BaseException | None] = [error]
    while pending:
        link = pending.pop()
        if link is None or id(link) in seen:
            continue
        seen.add(id(link))
        yield link
        if with_context:
            pending.append(link.__context__)
        pending.append(link.__cause__)
        if isinstance(link, BaseExceptionGroup):
            pending.extend(link.exceptions)


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, InfrastructureError | Unavailable):
        return True
    if (status := _http_status(error)) is not None:
        return status in (401, 402, 403, 407, 408) or status >= 500
    if any(kind.__name__ in _OUTAGE_CLASSES for kind in type(error).__mro__):
        return True
    if isinstance(error, OSError) and error.errno in _OUTAGE_ERRNOS:
        return True
    if isinstance(error, TimeoutError):
        # A socket's timeout has the same class as a deadline of the agent's own.
        modules = [
            frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__)
        ]
        return bool(modules) and modules[-1].partition(".")[0] in _NETWORK_PACKAGES
    # Python's executors refuse work while the program exits, and its worker drains.
    exiting = not threading.main_thread().is_alive()
    return exiting and isinstance(error, RuntimeError) and "shutdown" in str(error)


def _http_status(error: BaseException) -> int | None:
    for code in (_dig(error, "response", "Error", "Code"), _dig(error, "body", "error", "type")):
        if isinstance(code, str) and code.lower() in _STATUS_OF_CODE:
            return _STATUS_OF_CODE[code.lower()]
    from_google = any(kind.__module__.startswith("google.") for kind in type(error).__mro__)
    for status in (
        _dig(error, "status_code"),  # openai, anthropic
        _dig(error, "status"),  # aiohttp, urllib
        _dig(error, "response", "status_code"),  # httpx, requests
        _dig(error, "response", "ResponseMetadata", "HTTPStatusCode"),  # botocore
        _dig(error, "code") if from_google else None,
    ):
        if isinstance(status, int) and 400 <= status < 600:
            return status
    # requests, with its own retries spent, keeps the status only in words.
    if type(error).__name__ in ("RetryError", "MaxRetryError"):
        words = re.search(r"too many (\d{3}) error responses", str(error))
        return int(words[1]) if words else None
    return None


def _retry_after(error: Any) -> float:
    """The seconds that the provider asked for, or NaN."""
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        if isinstance(error, RateLimited):
            return math.nan if error.retry_after is None else float(error.retry_after)
        found = (
            _dig(error, "headers")
            or _dig(error, "response", "headers")
            or _dig(error, "response", "ResponseMetadata", "HTTPHeaders")
        )
        headers = {name.lower(): value for name, value in found.items()}
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        wait = headers.get("retry-after", "nan")
        with contextlib.suppress(ValueError):
            return float(wait)
        from email.utils import parsedate_to_datetime  # slow to import

        return max(0.0, parsedate_to_datetime(wait).timestamp() - time.time())
    return math.nan


def _dig(value: Any, *path: str) -> Any:
    try:
        for name in path:
            value = value[name] if isinstance(value, Mapping) else getattr(value, name)
    except Exception:
        return None
    return value
