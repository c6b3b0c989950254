"""The limit that a caller sets on one wait."""

import math
import time

import coterie
from coterie.torch._errors import Error


class Deadline:
    """Starts when it is created. All the steps of one wait share it."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def error(self) -> Error:
        message = f"the work did not finish before its timeout of {self._seconds:g} s"
        return Error(coterie.Code.DEADLINE_EXCEEDED, message)
