"""A support desk that routes tickets by keyword. It stands in for an agent that calls a model."""

import time
from typing import Any

import evalplane

# As long as a very quick model call, so that a worker can be caught holding runs.
THINKING_SECONDS = 0.12

FIRST_VERSION: dict[str, Any] = {
    "routes": {
        "refunds": ["refund"],
        "shipping": ["delivery", "tracking"],
        "account": ["password", "log in"],
        "billing": ["invoice", "charged"],
    },
    "fallback": "a person",
}
# The shuffle is random. These win, and lose, so many tickets that any order gives one verdict.
GOOD_CHANGE: dict[str, Any] = {
    "routes": {
        "refunds": ["refund", "money back", "return the", "not want"],
        "shipping": ["delivery", "tracking", "parcel", "arrive", "where is"],
        "account": ["password", "log in", "locked out"],
        "billing": ["invoice", "charged", "card"],
    }
}
BAD_CHANGE: dict[str, Any] = {"routes": {"refunds": ["refund", "my", "the"]}}


def route(content: dict[str, Any], ticket: str) -> str:
    for team, keywords in content["routes"].items():
        if any(keyword in ticket.lower() for keyword in keywords):
            return str(team)
    return str(content["fallback"])


def answer(run: evalplane.Run) -> evalplane.Result:
    time.sleep(THINKING_SECONDS)
    team = route(run.version.content, run.item.input)
    return evalplane.Result(output=team, scores={"correct": team == run.item.expected})
