"""What a worker under test does, so that an item's input can steer it. See docs/protocol.md."""

from evalplane.worker import Run

SUBJECT = "harness:conformance"
SLOTS = 2


def obey(run: Run) -> dict[str, object]:
    """The contract, as a function for `evalplane worker`."""
    order = run.item.input
    run.signal.wait(order["wait"])
    if order["fail"]:
        raise RuntimeError(order["fail"])
    return {"text": order["text"] * order["repeat"], "version": run.version.content}
