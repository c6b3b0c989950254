"""Runs a case of the installed torch's distributed_test on a backend, with forked ranks."""

import atexit
import faulthandler
import gc
import multiprocessing
import os
import unittest
from dataclasses import dataclass
from unittest import mock

# torch's decorators read these while they are imported. So they take every backend for Gloo, and
# `run` names the real backend afterwards.
os.environ.update(
    BACKEND="gloo",
    WORLD_SIZE="4",
    INIT_METHOD="file://",
    CUDA_VISIBLE_DEVICES="",
    DISTRIBUTED_TESTS_DEFAULT_TIMEOUT="120",
    GLOO_SOCKET_IFNAME="lo",
    OMP_NUM_THREADS="1",
    PYTORCH_PRINT_REPRO_ON_FAILURE="0",
)

import torch
import torch._dynamo  # Otherwise each rank that uses DDP or an optimizer imports it.
import torch.distributed as dist
from torch.distributed import distributed_c10d
from torch.testing._internal import common_distributed
from torch.testing._internal.distributed import distributed_test

import coterie.torch  # noqa: F401

# The cases check the profiler's events only for the backends of these lists.
distributed_test.PROFILING_SUPPORTED_BACKENDS.append("coterie")
distributed_test.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append("coterie")
# It would repeat each traceback.
common_distributed.logger.disabled = True
# A rank's garbage collector would copy every page that it shares with this process.
gc.freeze()
atexit.register(gc.unfreeze)

_RANKS = int(os.environ["WORLD_SIZE"])
# The cases of subgroups ask for at least this many.
_MANY_RANKS = 8
_PACKAGES = {"gloo": "torch", "coterie": "coterie"}


@dataclass(frozen=True)
class Outcome:
    status: str  # "passed", "skipped" or "failed".
    detail: str = ""


class _NameOrGloo(str):
    """A backend's name that also equals "gloo", for the cases whose bodies ask about that."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return other in (str(self), "gloo")


def _refuse_groups_of_other_backends():
    create = distributed_c10d._new_process_group_helper

    def create_and_check(*arguments, **keywords):
        group, store = create(*arguments, **keywords)
        if isinstance(group, dist.ProcessGroup):
            is_plain = type(group) is dist.ProcessGroup
            backend = group._get_backend(torch.device("cpu")) if is_plain else group
            kind = type(getattr(backend, "wrapped_pg", backend))
            assert kind.__module__.split(".")[0] == _PACKAGES[os.environ["BACKEND"]], kind
        return group, store

    distributed_c10d._new_process_group_helper = create_and_check


class _Case(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    wording = None

    def assertRaisesRegex(self, kind, pattern, *arguments, **keywords):  # noqa: N802
        return super().assertRaisesRegex(kind, self.wording or pattern, *arguments, **keywords)

    @classmethod
    def _run(cls, *arguments, **keywords):
        faulthandler.enable(2)
        _refuse_groups_of_other_backends()
        super()._run(*arguments, **keywords)

    def run_on_ranks(self, name):
        self.setUp()
        try:
            # setUp has chosen a file, which the cases that initialize again read from here.
            distributed_test.INIT_METHOD = os.environ["INIT_METHOD"]
            self._start_processes(multiprocessing.get_context("fork").Process)
            getattr(self, name)()
            # torch looks only at the exit code of rank 0.
            codes = [process.exitcode for process in self.processes]
            assert not any(codes), f"the exit codes are {codes}"
        finally:
            for process in self.processes:
                process.kill()
                process.join()
            self.tearDown()


NAMES = unittest.TestLoader().getTestCaseNames(_Case)


def run(name, backend, wording=None, num_ranks=_RANKS):
    """`wording` replaces the pattern of each error message that the case expects."""
    method = getattr(_Case, name)
    if getattr(method, "__unittest_skip__", False):
        return Outcome("skipped", method.__unittest_skip_why__)
    try:
        with (
            mock.patch.dict(os.environ, BACKEND=backend, WORLD_SIZE=str(num_ranks)),
            mock.patch.object(distributed_test, "BACKEND", _NameOrGloo(backend)),
            mock.patch.object(_Case, "wording", wording),
        ):
            _Case(name).run_on_ranks(name)
    except unittest.SkipTest as skip:
        too_few = common_distributed.TEST_SKIPS["small_worldsize"].message
        if str(skip) == too_few and num_ranks < _MANY_RANKS:
            return run(name, backend, wording, _MANY_RANKS)
        return Outcome("skipped", str(skip))
    except (AssertionError, RuntimeError) as error:
        return Outcome("failed", str(error))
    return Outcome("passed")
