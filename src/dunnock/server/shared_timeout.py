"""One timer for many equal timeouts. A timer per request would cost 10% of a small request."""

import asyncio
from typing import Any


class SharedTimeout:
    """Cancels a task that has not called `stop_timeout` within `seconds` of `start_timeout`."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._is_timer_scheduled = seconds, False
        # Insertion order is also deadline order.
        self._deadlines: dict[asyncio.Task[Any], float] = {}

    def start_timeout(self) -> asyncio.Task[Any]:
        task = asyncio.current_task()
        assert task is not None
        loop = task.get_loop()
        self._deadlines[task] = loop.time() + self._seconds
        if not self._is_timer_scheduled:
            self._is_timer_scheduled = True
            loop.call_later(self._seconds, self._cancel_expired_tasks, loop)
        return task

    def stop_timeout(self, task: asyncio.Task[Any]) -> None:
        """Raise TimeoutError if `task` expired, unless another cancellation is also pending."""
        if self._deadlines.pop(task, None) is None and not task.uncancel():
            raise TimeoutError

    def _cancel_expired_tasks(self, loop: asyncio.AbstractEventLoop) -> None:
        for task, deadline in list(self._deadlines.items()):
            if deadline > loop.time():
                loop.call_at(deadline, self._cancel_expired_tasks, loop)
                return
            del self._deadlines[task]
            task.cancel()
        self._is_timer_scheduled = False
