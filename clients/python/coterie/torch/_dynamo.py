"""Keeps `torch.compile` out of the adapter."""

import inspect
from typing import TypeVar

from torch._C._dynamo import eval_frame

_Class = TypeVar("_Class", bound=type)
_SKIP = eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP)


def never_compiled(cls: _Class) -> _Class:
    """Makes Dynamo skip the methods of a class, and whatever they call.

    Dynamo compiles each Python frame that starts under a compiled function, even one that torch's
    C++ has called, as DDP's reducer does. Unlike `torch.compiler.disable`, this costs a call
    nothing, and does not import Dynamo.
    """
    for _, method in inspect.getmembers(cls, inspect.isfunction):
        eval_frame.set_code_exec_strategy(method.__code__, _SKIP)
    return cls
