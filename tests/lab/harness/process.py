"""Background programs, and waiting."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from . import clock
from .stoppable import Stoppable

BUILD = Path(os.environ.get("ACMD_BUILD", Path(__file__).parents[3] / "build/debug")).resolve()
STOCK_IBACM = "/usr/sbin/ibacm"
STOCK_ACME = "/usr/bin/ib_acme"

# Long enough for a machine that is heavily loaded. Only a failing test waits this long. It is shorter than a lease,
# and than the `timeout` of a minute with which tests show that something does not wait for that.
PATIENCE = 55.0

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str = "", timeout: float = PATIENCE) -> T:
    """Returns the condition's first true value. The time-out is on the tests' clock, or five times as long in real time."""
    deadline, real_deadline = clock.now() + timeout, time.monotonic() + 5 * timeout
    pause = 0.002
    while True:
        late = clock.now() > deadline or time.monotonic() > real_deadline
        if value := condition():
            return value
        if late:
            raise TimeoutError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)


class Process(Stoppable):
    """A program on a host. `log_file` is one that it appends to, besides its output."""

    def __init__(self, name: str, popen: "subprocess.Popen[bytes]", output: Path, log_file: Path | None = None,
                 log_start: int = 0) -> None:
        self.name = name
        self.popen = popen
        self.pid = popen.pid
        self._output = output
        self._log_file = log_file
        self._log_start = log_start
        self._final_log: str | None = None

    def running(self) -> bool:
        return self.popen.poll() is None

    def log(self) -> str:
        """Standard output and error, then what a daemon has written to /var/log/ibacm.log."""
        if self._final_log is not None:
            return self._final_log
        text = self._output.read_bytes()
        if self._log_file and self._log_file.is_file():
            text += self._log_file.read_bytes()[self._log_start:]
        return text.decode(errors="replace")

    def freeze_log(self) -> None:
        """Keeps the log as it is now, before its files go or pass to another daemon."""
        self._final_log = self.log()

    def wait_for(self, condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
        """As wait_until, but gives up at once if the program ends."""

        def attempt() -> T | None:
            ended = not self.running()
            value = condition()
            if ended and not value:
                raise AssertionError(f"{self.name} ended with {self.popen.returncode} before {what}:\n{self.log()}")
            return value

        return wait_until(attempt, f"{self.name}: {what}", timeout)

    def wait_for_log(self, pattern: str, timeout: float = PATIENCE) -> re.Match[str]:
        found = self.wait_for(lambda: re.search(pattern, self.log(), re.MULTILINE), f"logging {pattern!r}", timeout)
        clock.wait_idle()
        return found

    def logged(self, text: str, times: int = 1) -> int:
        """How often the log has this text, once that is at least so often. acmd writes a line after its reply."""
        self.wait_for(lambda: self.log().count(text) >= times, f"logging {text!r}")
        clock.wait_idle()
        return self.log().count(text)

    def _send_signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def children(self, name: str = "") -> list[int]:
        """Those with `name` in their command line."""
        pids = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return [int(pid) for pid in pids if name.encode() in Path(f"/proc/{pid}/cmdline").read_bytes()]

    def wait(self, timeout: float = PATIENCE) -> int:
        return self.popen.wait(timeout)
