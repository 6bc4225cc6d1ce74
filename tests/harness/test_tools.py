import datetime
import functools
import threading
from typing import Annotated, Literal

import pydantic
import pytest

from evalplane.errors import InvalidInput
from tests.support.chat_server import calls, says


class Guest(pydantic.BaseModel):
    name: str


def book(
    guest: Guest,
    day: "datetime.date",
    nights: Annotated[int, pydantic.Field(description="How long", ge=1)] = 1,
    json: Literal["a", "b"] = "a",
):
    """Book a room."""
    if guest.name == "Nobody":
        raise LookupError("no such guest")
    if guest.name == "First":
        next(iter([]))
    return {"guest": guest, "until": day + datetime.timedelta(nights)}


def booking(name="Åsa", **more):
    return {"guest": {"name": name}, "day": "2030-01-31"} | more


def test_schema_comes_from_the_signature_and_arguments_arrive_typed(desk, chat):
    chat.script(calls(("book", booking())), says("Booked."))

    (call,) = desk(book).turn("A room").tool_calls

    assert call.result == '{"guest":{"name":"Åsa"},"until":"2030-02-01"}'
    offered = chat.requests[0].body["tools"][0]["function"]
    schema = offered["parameters"]
    assert (offered["description"], schema["required"]) == ("Book a room.", ["guest", "day"])
    assert schema["properties"]["nights"]["description"] == "How long"
    assert schema["properties"]["json"]["enum"] == ["a", "b"]


def test_models_mistakes_and_tools_exceptions_go_back_to_the_model(desk, chat, turn):
    told = [
        (("fly", {}), 'there is no tool "fly"; the tools are book'),
        (("book", "{oops"), "Invalid JSON"),
        (("book", "[" * 5000), "Invalid JSON"),
        (("book", {"day": "2030-01-31"}), '"guest" is missing'),
        (("book", booking(nights=0)), '"nights" is wrong'),
        (("book", booking(pets=2)), '"pets" is not a known field'),
        (("book", booking("Nobody")), "LookupError: no such guest"),
        (("book", booking("First")), "StopIteration"),
    ]
    chat.script(calls(*(call for call, _ in told)), says("Sorry."))

    reply = turn(desk(book), "A room")

    assert all(call.failed for call in reply.tool_calls)
    for message, (_, words) in zip(chat.requests[-1].messages[3:], told, strict=True):
        assert words in message["content"]


def test_async_tool_behind_a_plain_decorator_is_awaited(desk, chat, turn):
    async def ping() -> str:
        return "pong"

    chat.script(calls(("ping", {})), says("Done."))

    reply = turn(desk(functools.wraps(ping)(lambda: ping())), "Go")

    assert reply.tool_calls[0].result == "pong"


def spread(*values: int): ...


def locked(lock: threading.Event): ...


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([lambda: 1], "must be a function named"),
        ([book, book], 'two tools are named "book"'),
        ([spread], r'"spread" takes \*values'),
        ([locked], '"locked" has a parameter that JSON cannot give'),
    ],
)
def test_unusable_tool_is_refused_when_the_harness_is_made(desk, tools, words):
    with pytest.raises(InvalidInput, match=words):
        desk(*tools)


def test_model_can_neither_see_nor_set_what_partial_has_bound(desk, chat):
    def refund(shop: str, order: int, customer: str):
        return f"{shop} {order} {customer}"

    bound = functools.update_wrapper(functools.partial(refund, "toys", customer="alice"), refund)
    asked = [("refund", {"order": 1, "customer": "bob"}), ("refund", {"order": 1})]
    chat.script(calls(*asked), says("Done."))

    refused, made = desk(bound).turn("Refund").tool_calls

    assert (refused.failed, made.result) == (True, "toys 1 alice")
    assert "customer" not in str(chat.requests[0].body["tools"])
