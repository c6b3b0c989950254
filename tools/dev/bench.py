"""`./dev bench`: Coterie beside MPI on the CPU, NCCL on a GPU, Gloo in PyTorch, and XLA in JAX."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import apt
import bench_network
import bench_plot
import bench_targets
import frameworks
import product
import wheels
from bench_report import Row, describe, format_bytes, merge, parse
from build_tree import BUILD, BuildTree, Settings
from shell import ROOT, Command, DevError, run, say

_PROGRAMS = BUILD / "tests/bench"
_PLUGIN = BUILD / product.PLUGIN
_MPI_PACKAGES = (
    apt.library("libopenmpi-dev", "ompi-c", has_fallback=False),
    apt.program("openmpi-bin", "mpirun.openmpi"),
    apt.library("libmpich-dev", "mpich", has_fallback=False),
    apt.program("mpich", "mpirun.mpich"),
)
# No one setting is the fastest at every size, so each is tried.
_MPI_SETTINGS = (
    ("openmpi", ()),
    ("openmpi", ("--mca", "coll_sm_priority", "100")),
    ("openmpi", ("--mca", "btl_vader_single_copy_mechanism", "none")),
    ("mpich", ()),
)
# The operations that only move bytes take the same time for every type.
_GPU_CASES = (
    ("--op", "all_reduce,reduce_scatter", "--dtype", "f32,bf16"),
    ("--op", "all_gather,all_to_all,broadcast,send_recv"),
)
# A real job can spare about this many blocks for a collective.
_DEFAULT_BLOCKS = (8, 16)
_OVERLAP = "overlap_versus_nccl"
# Each runs on the emulated GPU, and prints its own table.
_SCALE_PROGRAMS = ("store_operations", "idle_cliques")
# 2.32 is the first that lets ranks share a GPU. Only the benchmarks load it.
_BASELINE_NCCL = "2.32.3"


@dataclass(frozen=True)
class Request:
    """The arguments of the command."""

    subject: str
    ranks: Sequence[int]
    # 0 stands for a free choice.
    blocks: Sequence[int]
    nccl: Path | None
    only: str | None
    saved: Path | None
    plots: Path | None
    json: bool


def _build(settings: Settings, names: Sequence[str]) -> None:
    tree = BuildTree(settings, tests=True)
    # Meson does not notice a library that has been installed since it last looked.
    if not set(names) <= {target["name"] for target in tree.introspect("targets")}:
        run([tree.meson, "setup", "--reconfigure", tree.path])
    tree.build([_PLUGIN, *(_PROGRAMS / name for name in names)])


def _output_of(command: Command, **more_variables: str) -> str:
    say(shlex.join(map(str, command)))
    variables = {
        "COTERIE_PLUGIN": str(_PLUGIN),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        **os.environ,
        **more_variables,
    }
    process = subprocess.run(
        command, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False
    )
    if process.returncode != 0:
        raise DevError("the benchmark failed")
    return process.stdout.decode(errors="replace")


def _run_mpi(library: str, ranks: int, *flags: str, setting: Sequence[str] = ()) -> list[Row]:
    if ranks <= len(os.sched_getaffinity(0)):
        placement = ["--bind-to", "core"]
    elif library == "openmpi":
        placement = ["--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
    else:
        say("MPICH never yields, so it is left out where ranks outnumber cores")
        return []
    launcher = shutil.which(f"mpirun.{library}") or "mpirun"
    program = _PROGRAMS / f"versus_{library}"
    return parse(_output_of([launcher, "-n", str(ranks), *placement, *setting, program, *flags]))


def _compare_with_mpi(settings: Settings, request: Request) -> Iterator[Row]:
    apt.ensure(_MPI_PACKAGES)
    _build(settings, ["versus_openmpi", "versus_mpich"])
    for ranks in request.ranks or [2]:
        yield from merge(
            [_run_mpi(name, ranks, "--op", "all", setting=flags) for name, flags in _MPI_SETTINGS]
        )


def _print_host_limits(settings: Settings) -> None:
    apt.ensure(_MPI_PACKAGES[:2])
    _build(settings, ["versus_openmpi", "idle_wait"])
    many_ranks = min(4 * len(os.sched_getaffinity(0)), 64)
    print(
        *describe(
            _run_mpi("openmpi", many_ranks, "--buffers", "ordinary", "--sizes", "8,1K,64K,1M,16M")
        ),
        sep="\n",
    )
    narrow = _run_mpi("openmpi", 2, "--alone", "--dtype", "f32,bf16,f16", "--sizes", "16M")
    f32 = {row.buffers: row.time_us for row in narrow if row.dtype == "f32"}
    for row in narrow[len(f32) :]:
        share = f32[row.buffers] / row.time_us
        print(f"{row.dtype} at 16 MiB, {row.buffers}: {share:.0%} of f32's bytes per second")
    for row in _run_mpi("openmpi", 2, "--alone", "--sizes", "64M,256M,1G"):
        speed = row.bytes / row.time_us / 1e3
        print(f"all_reduce of {format_bytes(row.bytes)}, {row.buffers}: {speed:.1f} GB/s")
    idle_share = float(_output_of([_PROGRAMS / "idle_wait"]))
    print(f"a rank that waits for a second: {idle_share:.2%} of a core")


def _print_scale(settings: Settings) -> None:
    settings = replace(settings, cuda=True)
    _build(settings, _SCALE_PROGRAMS)
    tree = BuildTree(settings, tests=True)
    fakes = tree.path / "tests/support/fakes"
    files = (Path(name) for target in tree.introspect("targets") for name in target["filename"])
    tree.build(file for file in files if file.parent == fakes and ".so" in file.suffixes)
    for name in _SCALE_PROGRAMS:
        print(_output_of([_PROGRAMS / name], LD_LIBRARY_PATH=str(fakes)), flush=True)
    variables = frameworks.stage(tree)
    for script, *arguments in (["torch_store.py"], ["idle_groups.py", f"--fakes={fakes}"]):
        command: Command = [frameworks.python(), ROOT / "tests/bench" / script, *arguments]
        print(_output_of(command, **variables), flush=True)


def _compare_with_nccl(settings: Settings, request: Request) -> Iterator[Row]:
    settings = replace(settings, cuda=True)
    targets = {target["name"] for target in BuildTree(settings, tests=True).introspect("targets")}
    has_cublas = _OVERLAP in targets
    if not has_cublas:
        say("the comparison beside matrix products is left out, since there is no cuBLAS")
    _build(settings, ["versus_nccl", "launch_time", *([_OVERLAP] if has_cublas else [])])
    library = request.nccl or (
        wheels.install_apart("nvidia-nccl-cu13", _BASELINE_NCCL) / "nvidia/nccl/lib/libnccl.so.2"
    )
    for ranks in request.ranks or [2, 4, 8]:
        common: Command = ["--nccl", library, "--ranks", str(ranks)]
        for blocks in request.blocks or _DEFAULT_BLOCKS:
            held = [*common, "--blocks", str(blocks)] if blocks else common
            for flags in _GPU_CASES:
                yield from parse(_output_of([_PROGRAMS / "versus_nccl", *held, *flags]))
            if has_cublas:
                yield from parse(_output_of([_PROGRAMS / _OVERLAP, *held]))
        yield from parse(_output_of([_PROGRAMS / "launch_time", *common]))


def _compare_in_torch(settings: Settings, request: Request) -> Iterator[Row]:
    variables = frameworks.stage(BuildTree(settings, tests=True))
    program = ROOT / "tests/bench/versus_torch.py"
    only = [] if request.only is None else [f"--only={request.only}"]
    for ranks in request.ranks or [2]:
        yield from parse(_output_of([frameworks.python(), program, str(ranks), *only], **variables))


def _compare_in_jax(settings: Settings, request: Request) -> Iterator[Row]:
    variables = frameworks.stage(BuildTree(settings, tests=True))
    program = ROOT / "tests/bench/versus_jax.py"
    for ranks in request.ranks or [2]:
        yield from parse(_output_of([frameworks.python(), program, str(ranks)], **variables))


def _compare_across_machines(settings: Settings, request: Request) -> Iterator[Row]:
    _build(settings, ["versus_openmpi"])
    variables = frameworks.stage(BuildTree(settings, tests=True))
    with_mpi: Command = [_PROGRAMS / "versus_openmpi", "--buffers", "ordinary"]
    with_gloo: Command = [frameworks.python(), ROOT / "tests/bench/network_versus_torch.py"]
    for ranks in request.ranks or bench_network.default_ranks():
        yield from parse(_output_of(bench_network.on_two_machines(ranks, with_mpi, is_bound=True)))
        with tempfile.TemporaryDirectory() as store:
            # Gloo works on threads of its own, which one core would hold back.
            command = bench_network.on_two_machines(ranks, [*with_gloo, store], is_bound=False)
            yield from parse(_output_of(command, **variables))


def _read(path: Path) -> list[Row]:
    try:
        return parse(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise DevError(f"cannot read {path}: {error.strerror}") from error


def run_benchmarks(settings: Settings, request: Request) -> None:
    if request.subject != "gpu" and (request.blocks or request.nccl):
        raise DevError("--blocks and --nccl are for ./dev bench gpu")
    if request.only is not None and (request.subject != "torch" or request.saved):
        raise DevError("--only is for ./dev bench torch, without --from")
    if print_figures := {"limits": _print_host_limits, "scale": _print_scale}.get(request.subject):
        if request.ranks or request.json or request.saved or request.plots:
            raise DevError(f"./dev bench {request.subject} takes no flags")
        print_figures(settings)
        return
    compare = {
        "host": _compare_with_mpi,
        "gpu": _compare_with_nccl,
        "torch": _compare_in_torch,
        "jax": _compare_in_jax,
        "network": _compare_across_machines,
    }[request.subject]
    rows = []
    for row in _read(request.saved) if request.saved else compare(settings, request):
        rows.append(row)
        if request.json:
            print(json.dumps(asdict(row)), flush=True)
    if not request.json:
        print(*describe(rows), sep="\n")
        targets = {"torch": bench_targets.describe, "network": bench_network.describe}
        if request.subject in targets:
            print("", *targets[request.subject](rows), sep="\n")
    if request.plots:
        bench_plot.draw(rows, request.plots, request.subject)
