"""Registers the backend "coterie" with `torch.distributed`. docs/pytorch.md is the manual."""

import torch.distributed as dist

from coterie._instruction_hook import shield
from coterie.torch import _workarounds
from coterie.torch._errors import Error
from coterie.torch._norm import all_reduce_rms_norm
from coterie.torch._process_group import ProcessGroup
from coterie.torch._symmetric import empty_symmetric

if _workarounds.TORCH_VERSION >= (2, 14):
    from coterie.torch._backend import create
else:
    from coterie.torch._process_group import create

__all__ = ["Error", "ProcessGroup", "all_reduce_rms_norm", "empty_symmetric"]


def _register() -> None:
    """Importing this module calls it, and so does torch, through the package's entry point."""
    dist.Backend.register_backend("coterie", create, extended_api=True, devices=["cpu", "cuda"])


_register()
_workarounds.apply()
# An exception halfway through these would leave torch with groups that cannot be destroyed.
shield(dist.destroy_process_group)
shield(dist.distributed_c10d._abort_process_group)
shield(dist.distributed_c10d._new_process_group_helper)
