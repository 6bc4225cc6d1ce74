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
SECOND_VERSION: dict[str, Any] = {
    "routes": {
        "refunds": ["refund", "money back", "return"],
        "shipping": ["delivery", "tracking", "parcel", "arrive"],
        "account": ["password", "log in", "locked out"],
        "billing": ["invoice", "charged", "card"],
    },
    "fallback": "a person",
}


def route(content: dict[str, Any], ticket: str) -> str:
    for team, keywords in content["routes"].items():
        if any(keyword in ticket.lower() for keyword in keywords):
            return str(team)
    return str(content["fallback"])


def answer(run: evalplane.Run) -> evalplane.Result:
    time.sleep(THINKING_SECONDS)
    team = route(run.version.content, run.item.input)
    return evalplane.Result(output=team, scores={"correct": team == run.item.expected})
