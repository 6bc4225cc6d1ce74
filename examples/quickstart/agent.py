"""Routes a support ticket to a team, by the keywords in the version under test."""

import evalplane


def route(ticket, settings):
    """Your own agent goes here."""
    for team, keywords in settings["keywords"].items():
        if any(keyword in ticket.lower() for keyword in keywords):
            return team
    return "other"


def answer(run: evalplane.Run) -> evalplane.Result:
    team = route(run.item.input, run.version.content)
    return evalplane.Result(output=team, scores={"correct": team == run.item.expected})
