"""What the benchmarks share. Importing it also puts the lab's harness on the path."""

import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/lab"))
from harness import BUILD, Host  # noqa: E402

ECHO_TARGET = 0.9
# For a daemon that is to take bench_kernel for the kernel.
AS_IF_KERNEL = {"LD_PRELOAD": str(BUILD / "tests/netlink_stand_in.so")}


def load_command(host: Host, *words: object) -> list[str]:
    return [str(word) for word in (BUILD / "bin/bench_load", "--socket", host.run_dir / "ibacm-unix.sock", *words)]


def load(host: Host, *words: object, core: int | None = None) -> dict[str, Any]:
    """Runs the load generator against the host's daemon, and fails if any request does."""
    pin = [] if core is None else ["taskset", "-c", str(core)]
    done = subprocess.run(pin + load_command(host, *words), stdout=subprocess.PIPE, check=True, timeout=300)
    return dict(json.loads(done.stdout))


def ask_as_kernel(host: Host, destinations: Sequence[str], requests: int, under_way: int = 1,
                  core: int | None = None) -> float:
    """Returns the requests a second, and fails if any is refused."""
    pinned = [] if core is None else ["taskset", "-c", str(core)]
    port = host.port
    done = host.run(*pinned, BUILD / "bin/bench_kernel", "ask", under_way, requests, port.device, port.gid,
                    *destinations, timeout=300)
    return float(json.loads(done.stdout)["rate"])


def pin(pid: int, core: int) -> None:
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), {core})


class Rates:
    """Of the servers "echo", "ibacm" and "acmd". They take turns, which cancels slow changes of load."""

    def __init__(self, rounds: int, rate: Callable[[str], float], servers: Sequence[str] = ("ibacm", "echo", "acmd")):
        self._rates: dict[str, list[float]] = {name: [] for name in servers}
        for turn in range(rounds):
            for name in servers[::1 if turn % 2 else -1]:
                self._rates[name].append(rate(name))

    def of(self, name: str) -> float:
        return statistics.median(self._rates[name])

    def ratio(self, name: str, other: str) -> float:
        return statistics.median(mine / theirs for mine, theirs in zip(self._rates[name], self._rates[other]))

    HEADING = f"{'':<22}{'open':>5}{'echo':>10}{'ibacm':>10}{'acmd':>10}{'acmd/echo':>11}{'acmd/ibacm':>12}  target"

    def check(self, kind: str, under_way: int, beside: str, target: float) -> bool:
        """Prints a row of the table."""
        met = self.ratio("acmd", beside) >= target
        print(f"{kind:<22}{under_way:>5}" + "".join(f"{self.of(name):>10,.0f}" for name in ("echo", "ibacm", "acmd"))
              + f"{self.ratio('acmd', 'echo'):>11.2f}{self.ratio('acmd', 'ibacm'):>12.2f}"
              + f"  {target} of {beside}: {'met' if met else 'MISSED'}", flush=True)
        return met


def memory(pid: int, *fields: str) -> int:
    """The sum of these fields of smaps_rollup, in bytes."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return 1024 * sum(int(size) for size in re.findall(rf"^(?:{'|'.join(fields)}):\s+(\d+)", text, re.MULTILINE))


class Targets:
    """Prints each figure beside its target, and gives the exit status."""

    def __init__(self) -> None:
        self.status = 0

    def check(self, what: str, figure: str, target: str, met: bool) -> None:
        print(f"{what:<52}{figure:>14}   {target}: {'met' if met else 'MISSED'}", flush=True)
        self.status |= not met
