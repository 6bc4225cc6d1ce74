"""A shop's support agent. Run this file to chat with it."""

import sys

import evalplane

ORDERS = {
    "ORD-1001": {"item": "kettle", "total": 35, "status": "delivered", "days_since_delivery": 3},
    "ORD-1002": {"item": "lamp", "total": 60, "status": "delivered", "days_since_delivery": 45},
    "ORD-1003": {"item": "chair", "total": 219, "status": "delivered", "days_since_delivery": 12},
    "ORD-1004": {"item": "rug", "total": 140, "status": "delivered", "days_since_delivery": 31},
    "ORD-1005": {"item": "mirror", "total": 85, "status": "delivered", "days_since_delivery": 30},
    "ORD-1006": {"item": "desk", "total": 310, "status": "in transit"},
}


def look_up_order(order_id: str) -> dict:
    """Get an order's item, total and delivery status. An id looks like ORD-1234."""
    if order_id not in ORDERS:
        raise LookupError(f"there is no order {order_id}")
    return ORDERS[order_id]


def refund(order_id: str) -> str:
    """Refund an order in full."""
    # Experiments call tools too, so a real one must not pay when evalplane.current_run() is set.
    return f"Refunded ${look_up_order(order_id)['total']} for {order_id}."


def escalate(summary: str) -> str:
    """Hand the conversation to a person."""
    return "A person will reply within a day."


support = evalplane.Client().harness(
    "support-desk",
    bootstrap={
        "system": "You are a shop's support agent. Be brief. Refund an order when asked to.",
        "model": "gpt-4o-mini",
        "parameters": {"temperature": 0, "max_tokens": 200},
    },
    tools=[look_up_order, refund, escalate],
)

if __name__ == "__main__":
    conversation = support.conversation()  # with a `session`, it would keep its first version
    for line in sys.stdin:
        reply = conversation.turn(line.strip())
        print(f"[{reply.version_id}] {reply.text}", flush=True)
