"""Collectives on CPUs and GPUs, over any array. docs/python.md is the manual."""

from coterie._arrays import Array, ArrayLike
from coterie._client import Capability, Client
from coterie._clique import Clique, CliqueKey
from coterie._communicator import Communicator
from coterie._errors import Code, Error
from coterie._executor import Executor
from coterie._failures import Failure
from coterie._memory import Allocation, Signals, SymmetricMemory
from coterie._native import Event, Stream
from coterie._plugin import plugin_path
from coterie._program import Operand, Program, ProgramBuilder, RmsNorm, Slice
from coterie._store import Store

__all__ = [
    "Allocation",
    "Array",
    "ArrayLike",
    "Capability",
    "Client",
    "Clique",
    "CliqueKey",
    "Code",
    "Communicator",
    "Error",
    "Event",
    "Executor",
    "Failure",
    "Operand",
    "Program",
    "ProgramBuilder",
    "RmsNorm",
    "Signals",
    "Slice",
    "Store",
    "Stream",
    "SymmetricMemory",
    "plugin_path",
]
