"""What the tests of acmctl share."""

import contextlib
import json
import os
import pty
import subprocess
from typing import Any

from harness import BUILD, Host, Process
from harness.process import PATIENCE

ACMCTL = BUILD / "bin/acmctl"
OK, FAILED, USAGE, NO_DAEMON, DENIED = range(5)


def ctl(host: Host, *words: object, status: int = OK, **run: Any) -> str:
    """Standard output and then standard error, of a command that must end with `status`."""
    result = host.run(ACMCTL, *words, check=False, **run)
    assert result.returncode == status, f"{words} ended with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout + result.stderr


def ctl_json(host: Host, *words: object, status: int = OK, **run: Any) -> Any:
    result = host.run(ACMCTL, *words, "--json", check=False, **run)
    assert result.returncode == status, f"{words} ended with {result.returncode}:\n{result.stdout}{result.stderr}"
    return json.loads(result.stdout)


def on_terminal(host: Host, *words: object, **env: str) -> str:
    """All that a short command writes to a terminal."""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        with open(theirs, "wb") as output:
            subprocess.run(host.argv(ACMCTL, *words), env={**host.lab.env, "TERM": "xterm", "NO_COLOR": "", **env},
                           stdout=output, stderr=output, timeout=PATIENCE, check=False)
        text = b""
        with contextlib.suppress(OSError):  # EIO is a terminal's end of file.
            while more := os.read(terminal.fileno(), 4096):
                text += more
    return text.decode()


def monitor(host: Host, *words: str) -> Process:
    process = host.spawn(ACMCTL, "monitor", *words)
    process.wait_for_log("watching")
    return process


def events(process: Process) -> list[dict[str, Any]]:
    """The whole lines of `monitor --json`, after its first."""
    return [json.loads(line) for line in process.log().split("\n")[1:-1]]


def metric(host: Host, name: str, **labels: str) -> float:
    """The sum of the samples with these labels, of which there must be some."""
    values = [float(sample["value"]) for sample in ctl_json(host, "metrics")["samples"]
              if sample["name"] == f"acmd_{name}" and labels.items() <= sample["labels"].items()]
    assert values, f"there is no acmd_{name} with {labels}"
    return sum(values)
