"""Lets signal handlers run during the plugin's slow calls, such as forming a clique."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

_T = TypeVar("_T")

# A signal that another thread receives does not wake the main thread.
_SECONDS_BETWEEN_CHECKS = 0.05


def on_helper_thread(blocking: Callable[[], _T], cancel: Callable[[], object]) -> _T:
    """If a handler raises, as at Ctrl-C, calls `cancel`, which must end `blocking`.

    Such a call may run Python's callbacks, where a KeyboardInterrupt would be lost. So the main
    thread leaves it to a helper thread.
    """
    if threading.get_ident() != threading.main_thread().ident:
        return blocking()
    with ThreadPoolExecutor(1, "coterie-call") as thread:
        try:
            outcome = thread.submit(blocking)
            while not outcome.done():
                wait([outcome], _SECONDS_BETWEEN_CHECKS)
        except BaseException:
            cancel()
            raise
    return outcome.result()
