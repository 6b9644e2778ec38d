from collections.abc import Callable
from threading import RLock
from typing import TypeVar

T = TypeVar("T")


class BusyError(Exception):
    pass


class Guard:
    """A lock that an exception from a signal handler, such as KeyboardInterrupt, cannot leave held.

    `with lock:` can: the exception may strike once the lock is taken and before the block is entered. Here the lock is
    taken inside the `try`. It is an RLock only because that knows whether this thread has it.
    """

    def __init__(self) -> None:
        self._lock = RLock()
        self._is_running = False

    def run(self, work: Callable[[], T], seconds: float = -1) -> T:
        """Does the work under the lock. Raises BusyError if that is not free within `seconds`."""
        try:
            if not self._lock.acquire(timeout=seconds):
                raise BusyError
            if self._is_running:
                raise RuntimeError("A signal handler called the client while its thread was within another call.")
            try:
                self._is_running = True
                return work()
            finally:
                self._is_running = False
        finally:
            try:  # noqa: SIM105 - The exception could strike within `suppress`, before the release.
                self._lock.release()
            except RuntimeError:
                pass
