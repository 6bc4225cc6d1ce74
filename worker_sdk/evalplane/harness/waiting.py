from evalplane.worker.waiting import Waiter

__all__ = ["Waiter"]
