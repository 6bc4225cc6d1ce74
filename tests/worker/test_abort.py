import asyncio
import queue
import threading

import pytest

from evalplane.worker import AbortReason, AbortSignal, RunAborted


def test_signal_keeps_its_first_reason():
    signal = AbortSignal()
    signal.raise_if_aborted()
    assert (signal.aborted, signal.wait(0)) == (False, False)
    signal.abort(AbortReason.CANCELLED)
    signal.abort(AbortReason.TIMED_OUT)
    assert (signal.aborted, signal.wait()) == (True, True)
    with pytest.raises(RunAborted, match="aborted: cancelled"):
        signal.raise_if_aborted()


def test_callback_that_blocks_holds_up_no_other_and_a_late_one_is_called_at_once():
    signal, called, gate = AbortSignal(), queue.SimpleQueue(), threading.Event()
    signal.add_callback(lambda _: gate.wait())
    signal.add_callback(called.put)
    signal.abort(AbortReason.REASSIGNED)
    assert called.get(timeout=30) is AbortReason.REASSIGNED
    signal.add_callback(called.put)
    assert called.get_nowait() is AbortReason.REASSIGNED
    gate.set()


async def test_async_wait_ends_at_its_timeout_or_at_an_abort_from_another_thread():
    signal = AbortSignal()
    assert await signal.wait_async(0) is False
    waiting = asyncio.create_task(signal.wait_async())
    await asyncio.to_thread(signal.abort, AbortReason.CANCELLED)
    assert await waiting is True
