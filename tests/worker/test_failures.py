"""The clients' errors are stood in for by classes of the same names and shapes."""

import asyncio
import errno
import socket
import urllib.error
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT as AGENT
from evalplane.v1.runs_pb2 import ERROR_KIND_INFRASTRUCTURE as INFRASTRUCTURE
from evalplane.v1.runs_pb2 import ERROR_KIND_RATE_LIMITED as RATE_LIMITED
from evalplane.worker import InfrastructureError, RateLimited
from evalplane.worker.failures import describe


def error(name, parent="Base", module="client", text="", **attributes):
    base = type(parent, (Exception,), {"__module__": module})
    made = type(name, (base,), {"__module__": module})(text)
    for attribute, value in attributes.items():
        setattr(made, attribute, value)
    return made


def aws(status, code, headers=None):
    metadata = {"HTTPStatusCode": status, "HTTPHeaders": headers or {}}
    return error("ClientError", response={"Error": {"Code": code}, "ResponseMetadata": metadata})


WITH_STATUS = {
    "openai": lambda status: error("APIStatusError", status_code=status),
    "httpx": lambda status: error("HTTPStatusError", response=SimpleNamespace(status_code=status)),
    "aiohttp": lambda status: error("ClientResponseError", status=status),
    "urllib": lambda status: urllib.error.HTTPError("url", status, "reason", {}, None),
    "botocore": lambda status: aws(status, "Other"),
    "google": lambda status: error("APIError", module="google.genai.errors", code=status),
    "urllib3": lambda status: error("RetryError", text=f"too many {status} error responses"),
}


@pytest.mark.parametrize("client", WITH_STATUS)
def test_http_status_decides_the_kind(client):
    expected = {429: RATE_LIMITED, 400: AGENT, 404: AGENT}
    expected |= dict.fromkeys([401, 403, 408, 500, 529], INFRASTRUCTURE)
    kinds = {status: describe(WITH_STATUS[client](status), AGENT).kind for status in expected}
    assert kinds == expected


@pytest.mark.parametrize(
    ("raised", "kind"),
    [
        (InfrastructureError("down"), INFRASTRUCTURE),
        (ConnectionRefusedError(), INFRASTRUCTURE),
        (OSError(errno.ENETUNREACH, "unreachable"), INFRASTRUCTURE),
        (urllib.error.URLError("no route"), INFRASTRUCTURE),
        (error("APITimeoutError", "APIConnectionError"), INFRASTRUCTURE),
        (error("ConnectError", "NetworkError"), INFRASTRUCTURE),
        (error("APIStatusError", body={"error": {"type": "overloaded_error"}}), INFRASTRUCTURE),
        (aws(400, "ThrottlingException"), RATE_LIMITED),
        (ExceptionGroup("tasks", [KeyError(), RateLimited()]), RATE_LIMITED),
        (error("Wrapped", __cause__=error("Twice", __cause__=RateLimited())), RATE_LIMITED),
        (error("Wrapped", __cause__=ConnectionError()), INFRASTRUCTURE),
        (error("WhileHandling", __context__=RateLimited()), RATE_LIMITED),
        (error("WhileHandling", __context__=ConnectionError()), AGENT),
        (error("OrderError", code=500), AGENT),
        (FileNotFoundError(errno.ENOENT, "prompt.txt"), AGENT),
    ],
)
def test_kind_follows_the_error_and_its_causes(raised, kind):
    assert describe(raised, AGENT).kind == kind


def test_sockets_timeout_is_an_outage_but_the_agents_own_deadline_is_not():
    ours, theirs = socket.socketpair()
    ours.settimeout(0.001)
    with ours, theirs, ours.makefile("rb") as reply, pytest.raises(TimeoutError) as silent:
        reply.read()
    with pytest.raises(TimeoutError) as own:
        asyncio.run(asyncio.wait_for(asyncio.sleep(3600), 0.001))
    assert (describe(silent.value, AGENT).kind, describe(own.value, AGENT).kind) == (
        INFRASTRUCTURE,
        AGENT,
    )


def with_headers(headers):
    return error("Limited", response=SimpleNamespace(status_code=429, headers=headers))


@pytest.mark.parametrize(
    ("raised", "seconds"),
    [
        (RateLimited("slow", retry_after=2), 2),
        (RateLimited("slow", retry_after=float("inf")), None),
        (with_headers({"Retry-After": "3"}), 3),
        (with_headers({"retry-after-ms": "250", "retry-after": "1"}), 0.25),
        (with_headers({"Retry-After": formatdate(0, usegmt=True)}), 0),
        (with_headers({"Retry-After": "soon"}), None),
        (with_headers({}), None),
        (aws(429, "Other", {"retry-after": "4"}), 4),
    ],
)
def test_rate_limit_carries_the_wait_when_it_is_readable(raised, seconds):
    described = describe(raised, AGENT)
    wait = described.retry_after_seconds if described.HasField("retry_after_seconds") else None
    assert (described.kind, wait) == (RATE_LIMITED, seconds)


def test_causes_that_form_a_ring_are_read_once():
    first, second = KeyError(), ValueError()
    first.__cause__, second.__cause__ = second, first
    assert describe(first, AGENT).kind == AGENT


def test_message_starts_with_the_error_and_keeps_the_traceback_however_long():
    def ask_the_model():
        raise ValueError("bad \0\ud800 " + "x" * 50_000)

    with pytest.raises(ValueError, match="bad") as caught:
        ask_the_model()
    headline, trace = describe(caught.value, AGENT).message.split("\n", 1)
    assert headline.startswith("ValueError: bad \\x00\\ud800 xxx")
    assert trace.startswith("Traceback")
    assert "in ask_the_model" in trace
