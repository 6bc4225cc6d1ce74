"""Serves the support desk's experiments, and grades what the agent did, not what it said."""

from desk import support

import evalplane
from evalplane import scorers
from evalplane.harness import user_turns


def converse(run: evalplane.Run) -> dict:
    conversation = support.conversation()
    replies = [conversation.turn(message) for message in user_turns(run.item.input)]
    done = [call for reply in replies for call in reply.tool_calls if not call.failed]
    return {
        "text": replies[-1].text,
        "refunded": [call.arguments["order_id"] for call in done if call.name == "refund"],
        "escalated": any(call.name == "escalate" for call in done),
    }


def grade(output: dict, expected: dict) -> dict:
    return {"correct": scorers.json_subset(output, expected)}


if __name__ == "__main__":
    with support.eval_worker(run=converse, grade=grade, concurrency=2) as worker:
        worker.run_until_signalled()
