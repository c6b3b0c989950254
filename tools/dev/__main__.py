"""Builds, runs, tests and lints Coterie, installing what is missing on the way."""

import argparse
import os
import signal
import sys
from dataclasses import fields
from pathlib import Path

import bench
import docs
import fuzz
import lint
import packages
import product
import soak
import suites
import torch_suites
from abi import check as abi_check
from abi import freeze
from build_tree import BuildTree, Settings
from gpu_quick import commands as gpu_quick
from shell import IN_CI, DevError, say


def _positive_number(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def _number_of_blocks(text: str) -> int:
    return 0 if text.lower() == "free" else _positive_number(text)


def _path(text: str) -> Path:
    """The shell leaves the ~ of --from=~/file alone."""
    try:
        return Path(text).expanduser()
    except RuntimeError as error:
        raise argparse.ArgumentTypeError(f"'{text}' names no user's home") from error


def _suite_name(text: str) -> str:
    name = text.strip().lower()
    hyphenated = name.replace("_", "-")
    return hyphenated if hyphenated in (gpu_quick.NAME, *torch_suites.SUITES) else name


def _add_test_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "suites",
        nargs="*",
        type=_suite_name,
        metavar="SUITE",
        help="such as conformance, fault, frameworks, sanitize or gpu-quick "
        "(default: all but exhaustive, gpu, gpu-quick, huggingface, pip, torch-distributed and "
        "torch-versions)",
    )
    quick = parser.add_argument_group("options of gpu-quick")
    quick.add_argument(
        "--from",
        dest="archive",
        type=_path,
        metavar="FILE",
        help="build nothing, and use what ./dev pack wrote",
    )
    quick.add_argument("--only", metavar="LIST", help="names of runs, such as 'exit,faults_*'")
    quick.add_argument("--logs", type=_path, metavar="FOLDER", help="(default: build/gpu-quick)")


def _test(settings: Settings, args: argparse.Namespace) -> bool:
    request = gpu_quick.Request(args.archive, args.only, args.logs)
    if set(args.suites) == {gpu_quick.NAME}:
        return gpu_quick.test(settings, request)
    if gpu_quick.NAME in args.suites:
        raise DevError(f"{gpu_quick.NAME} runs alone; name no other suite")
    if request != gpu_quick.Request():
        raise DevError(f"--from, --only and --logs are options of the suite {gpu_quick.NAME}")
    return suites.run(settings, args.suites)


def _add_bench_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subject",
        type=lambda text: text.strip().lower(),
        choices=("host", "gpu", "torch", "jax", "network", "limits", "scale"),
        help="host: beside Open MPI and MPICH. gpu: beside NCCL. torch: beside Gloo. "
        "jax: beside XLA's own collectives. "
        "network: beside Open MPI and Gloo, across two emulated machines. "
        "limits: host with more ranks than cores, narrow floats, 1 GiB and an idle wait. "
        "scale: the cost of large cliques to a store, and of many groups",
    )
    parser.add_argument(
        "--ranks",
        type=lambda text: [_positive_number(item.strip()) for item in text.split(",")],
        default=[],
        metavar="LIST",
        help="(default: 2; 2,4,8 for gpu; 2,8 for network, given 8 cores)",
    )
    parser.add_argument(
        "--blocks",
        type=lambda text: [_number_of_blocks(item.strip()) for item in text.split(",")],
        default=[],
        metavar="LIST",
        help="for gpu, hold both sides to each number of blocks, or leave them 'free' "
        "(default: 8,16)",
    )
    parser.add_argument("--nccl", type=Path, metavar="PATH", help="(default: install 2.32)")
    parser.add_argument(
        "--only",
        metavar="LIST",
        help="for torch, some of overhead, round_trip, all_reduce, ddp, decode and host_time",
    )
    parser.add_argument("--json", action="store_true", help="print the times as JSON lines")
    parser.add_argument(
        "--from", dest="saved", type=Path, metavar="FILE", help="read such lines, and run nothing"
    )
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="also draw the ratios")


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev",
        description=__doc__,
        allow_abbrev=False,
        epilog="docs/development.md has the details.",
    )
    parser.add_argument(
        "-j",
        "--jobs",
        type=_positive_number,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="compilers, checkers or tests to run at once (default: one for each core)",
    )
    parser.add_argument(
        "--cuda",
        action=argparse.BooleanOptionalAction,
        help="build the GPU backends, installing CUDA into .venv if need be "
        "(default: where there is a CUDA toolkit or a GPU, and in CI)",
    )
    parser.add_argument(
        "--release",
        action=argparse.BooleanOptionalAction,
        default=IN_CI,
        help="build what ships: self-contained, and with kernels for every GPU (default: in CI)",
    )
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    build = add_command("build", "build build/libcoterie.so and build/coterie, optimized")
    build.add_argument("--all", action="store_true", help="also the examples and the tests")

    # It has no flag, not even --help, so that every one reaches the benchmark.
    commands.add_parser(
        "run",
        add_help=False,
        help="build and run a short, checked benchmark; arguments go to `coterie bench`",
    )

    example = add_command("example", "build and run one of clients/examples")
    example.add_argument("name", nargs="?", metavar="NAME", help="leave it out to list them")
    example.add_argument(
        "arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT", help="passed to the example"
    )

    _add_test_arguments(add_command("test", "build and run the tests"))

    pack = add_command("pack", "build a suite's binaries for a machine that cannot build them")
    pack.add_argument("suite", type=_suite_name, choices=[gpu_quick.NAME])
    pack.add_argument("archive", type=_path, metavar="FILE", help="for ./dev test SUITE --from")

    _add_bench_arguments(
        add_command("bench", "compare with MPI, NCCL or Gloo, installing them first")
    )

    chaos = add_command("soak", "play many rounds of the chaos test, which kills and stops ranks")
    chaos.add_argument(
        "--rounds", type=_positive_number, default=10_000, metavar="N", help="(default: 10000)"
    )
    chaos.add_argument(
        "--seed", type=_positive_number, metavar="N", help="the first round's (default: random)"
    )
    chaos.add_argument(
        "--backend",
        choices=("host", "network", "peer", "nccl", "cuda"),
        default="host",
        help="network is host across emulated machines, and the GPU backends run on the emulated "
        "driver (default: host)",
    )

    search = add_command("fuzz", "run libFuzzer on the loader and the checks of programs")
    search.add_argument(
        "--seconds", type=_positive_number, default=600, metavar="N", help="(default: 600)"
    )

    install = add_command("install", "build a release, and install it under PREFIX")
    install.add_argument("prefix", type=packages.parse_prefix, metavar="PREFIX")
    add_command("dist", "build a source archive and a wheel of the last commit, into dist/")
    add_command("abi-check", "check that what worked with each release still does")
    add_command("freeze", "make today's interfaces a release for abi-check")

    site = add_command("docs", "build the manual and the references as a site, into build/site")
    site.add_argument(
        "--serve", action="store_true", help="show it at http://127.0.0.1:8000, and follow edits"
    )

    check = add_command("lint", "run clang-format, clang-tidy, ruff and mypy")
    check.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="files or folders (default: all)"
    )
    check.add_argument("--fix", action="store_true", help="let clang-format and ruff edit files")
    return parser


def _run_command() -> bool:
    parser = _make_parser()
    args, rest = parser.parse_known_args()
    if rest and args.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    settings = Settings(
        jobs=args.jobs,
        cuda=args.cuda,
        release=args.release,
        # These commands ship nothing, and optimizing is most of nvcc's time.
        optimizes_kernels=not (IN_CI and args.command in ("lint", "abi-check", "test")),
    )
    match args.command:
        case "run":
            product.run_benchmark(settings, rest)
        case "example":
            product.run_example(settings, args.name, args.arguments)
        case "test":
            return _test(settings, args)
        case "pack":
            gpu_quick.pack(settings, args.archive)
        case "bench":
            given = {field.name: getattr(args, field.name) for field in fields(bench.Request)}
            bench.run_benchmarks(settings, bench.Request(**given))
        case "soak":
            return soak.run(settings, args.backend, args.rounds, args.seed)
        case "fuzz":
            return fuzz.run(settings, args.seconds)
        case "install":
            packages.install(settings, args.prefix)
        case "dist":
            packages.dist(settings)
        case "abi-check":
            return abi_check.run(settings)
        case "freeze":
            return freeze.run(settings)
        case "docs":
            docs.build(serve=args.serve)
        case "lint":
            return lint.run(settings, args.paths, fix=args.fix)
        case "build":
            product.build(BuildTree(settings, tests=args.all), everything=args.all)
    return True


if __name__ == "__main__":
    try:
        sys.exit(0 if _run_command() else 1)
    except DevError as error:
        say(str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        # The reader has had enough, as `head` does. A normal exit would flush, and fail again.
        os._exit(128 + signal.SIGPIPE)
