"""Runs a command among emulated machines, which are network namespaces joined by a switch.

Machine N, from 0, is the namespace named after its address, 10.77.0.(N+1). The command runs
outside them, at 10.77.0.254, with COTERIE_TEST_NAMESPACES set. All of that is inside private
namespaces, so it reaches no real network and vanishes with the command. Where namespaces cannot
be made, the command runs as it is, and its ranks use loopback and the option machine_name.
"""

import argparse
import fcntl
import heapq
import itertools
import os
import random
import select
import signal
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

_SKIPPED = 77
_CURRENT_UCX = "COTERIE_TEST_CURRENT_UCX"
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
# From linux/if_tun.h.
_TUNSETIFF = 0x400454CA
_IFF_TAP_NO_PI = 0x1002


def address_of(machine: int) -> str:
    return f"10.77.0.{machine + 1}"


def _ip(lines: Sequence[str], *flags: str) -> None:
    subprocess.run(["ip", *flags, "-batch", "-"], input="\n".join(lines), text=True, check=True)


def _find_unshare() -> list[str] | None:
    """The command that makes private namespaces here, if one does."""
    as_user = [] if os.geteuid() == 0 else ["--map-root-user"]
    command = ["unshare", *as_user, "--net", "--mount"]
    trial = "mount -t tmpfs none /run && ip netns add a && ip netns exec a ip link add type veth"
    try:
        made = subprocess.run([*command, "sh", "-c", trial], capture_output=True, check=False)
    except OSError:
        return None
    return command if made.returncode == 0 else None


def _open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP_NO_PI))
    return tap


def _relay(other_end: dict[int, int], delay: float, loss: float) -> None:
    """Passes frames between pairs of taps, late and not always. Not every kernel has netem."""
    due: list[tuple[float, int, int, bytes]] = []
    order = itertools.count()
    while True:
        wait = max(0.0, due[0][0] - time.monotonic()) if due else None
        for tap in select.select(list(other_end), [], [], wait)[0]:
            frame = os.read(tap, 1 << 16)
            if random.random() >= loss:
                heapq.heappush(due, (time.monotonic() + delay, next(order), other_end[tap], frame))
        while due and due[0][0] <= time.monotonic():
            _, _, tap, frame = heapq.heappop(due)
            os.write(tap, frame)


def _build_network(count: int, delay: float, loss: float) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    is_impaired = delay > 0 or loss > 0
    # Large frames keep the relay's work small.
    mtu = 9000 if is_impaired else 1500
    other_end: dict[int, int] = {}
    lines = ["link set lo up", f"link add switch mtu {mtu} type bridge"]
    lines += ["addr add 10.77.0.254/24 dev switch", "link set switch up"]
    for machine in range(count):
        port, card = f"port{machine}", f"card{machine}"
        if is_impaired:
            ours, theirs = _open_tap(port), _open_tap(card)
            other_end |= {ours: theirs, theirs: ours}
        else:
            lines.append(f"link add {port} type veth peer name {card}")
        lines += [
            f"netns add {address_of(machine)}",
            f"link set {card} netns {address_of(machine)} name eth0",
            f"link set {port} mtu {mtu} master switch up",
        ]
    _ip(lines)
    for address in map(address_of, range(count)):
        setup = ["link set lo up", f"addr add {address}/24 dev eth0", f"link set eth0 mtu {mtu} up"]
        _ip(setup, "-netns", address)
    if is_impaired:
        threading.Thread(target=_relay, args=(other_end, delay, loss), daemon=True).start()
    # The kernel takes up to a second to report that a new interface has a link.
    for address in map(address_of, range(count)):
        show = ["ip", "-netns", address, "link", "show", "eth0"]
        while b"NO-CARRIER" in subprocess.check_output(show):
            time.sleep(0.05)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=3, help="machines (default: 3)")
    parser.add_argument("--delay-ms", type=float, default=0, help="on each link and direction")
    parser.add_argument("--loss", type=float, default=0, help="the share of frames dropped there")
    parser.add_argument("--required", action="store_true", help="skip if there are no namespaces")
    parser.add_argument(
        "--current-ucx", action="store_true", help=f"use the libucp that {_CURRENT_UCX} names"
    )
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    os.environ["PATH"] = _PATH
    if args.current_ucx:
        if _CURRENT_UCX not in os.environ:
            print(f"{_CURRENT_UCX} is not set; ./dev test machines sets it", file=sys.stderr)
            return _SKIPPED
        os.environ["COTERIE_UCX_LIBRARY"] = os.environ[_CURRENT_UCX]
        # This build has a module for CUDA, which calls functions that the emulated driver lacks.
        os.environ.pop("LD_LIBRARY_PATH", None)
    if args.inside:
        _build_network(args.count, args.delay_ms / 1000, args.loss)
        with subprocess.Popen(
            args.command, env={**os.environ, "COTERIE_TEST_NAMESPACES": "1"}
        ) as job:
            signal.signal(signal.SIGTERM, lambda *_: job.terminate())
            return job.wait()
    is_impaired = args.delay_ms > 0 or args.loss > 0
    unshare = _find_unshare()
    if unshare and (not is_impaired or os.access("/dev/net/tun", os.R_OK | os.W_OK)):
        os.execvp(unshare[0], [*unshare, sys.executable, __file__, "--inside", *sys.argv[1:]])
    if args.required or is_impaired:
        print("this user cannot make network namespaces here", file=sys.stderr)
        return _SKIPPED
    print("there are no network namespaces here, so ranks use loopback", file=sys.stderr)
    return os.execvp(args.command[0], args.command)


if __name__ == "__main__":
    sys.exit(main())
