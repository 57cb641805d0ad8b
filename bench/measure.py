"""What the benchmarks share. Importing it also puts the lab's harness on the path."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/lab"))
from harness import BUILD, Host  # noqa: E402


def load_command(host: Host, *words: object) -> list[str]:
    return [str(word) for word in (BUILD / "bin/bench_load", "--socket", host.run_dir / "ibacm-unix.sock", *words)]


def load(host: Host, *words: object, core: int | None = None) -> dict[str, Any]:
    """Runs the load generator against the host's daemon, and fails if any request does."""
    pin = [] if core is None else ["taskset", "-c", str(core)]
    done = subprocess.run(pin + load_command(host, *words), stdout=subprocess.PIPE, check=True, timeout=300)
    return dict(json.loads(done.stdout))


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
