"""The handlers of XLA's custom calls, which coterie.jax registers."""

cpu_handler: object
gpu_handler: object

def set_client(is_gpu: bool, client: int, devices_by_ordinal: dict[int, int], /) -> None:
    """Replaces the platform's communicators. The client must outlive their calls."""

def check_health(is_gpu: bool, /) -> None:
    """Raises the platform's first failure, if it has one."""

def num_calls() -> int:
    """How many calls the handlers have made."""
