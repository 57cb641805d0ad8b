"""What the tests of the daemon's process and sockets share."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from harness import BUILD, Host, Process, clock, sa, wait_until

ACMD = BUILD / "bin/acmd"
HERE = Path(__file__).parent

# Without it, librdmacm's socket declines the addresses that IPoIB resolves.
ON_SOCKET = {"librdmacm": "socket"}

# SL 3 for one service ID, and SL 0 for all else.
QOS_SERVICE = 0x1234
QOS_POLICY = f"qos-ulps\n  default : 0\n  any, service-id {QOS_SERVICE:#x} : 3\nend-qos-ulps\n"


def spawn_through(host: Host, *words: object, **spawn: Any) -> Process:
    """Starts a command that ends by executing acmd, and has the lab watch it as one."""
    spawn["env"] = clock.environment(spawn.get("env"))
    daemon = host.daemon = host.spawn(*words, log_file=host.log_dir / "ibacm.log", **spawn)
    daemon.name = f"acmd on {host}"
    return daemon


def start_through(host: Host, *words: object, **spawn: Any) -> Process:
    daemon = spawn_through(host, *words, ACMD, "-P", **spawn)
    daemon.wait_for_log("ready for clients")
    host.wait_joined()
    clock.let_start()
    return daemon


def status_field(pid: int, name: str) -> int:
    """The sum over the threads where the field is a count, in kB where it is a size."""
    pattern = "task/*/status" if name.endswith("switches") else "status"
    texts = [path.read_text() for path in Path(f"/proc/{pid}").glob(pattern)]
    return sum(int(number) for text in texts for number in re.findall(rf"^{name}:\s+(\d+)", text, re.MULTILINE))


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def wait_asleep(pid: int) -> None:
    """Until the loop has nothing left to do."""
    wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "S", "sleep")


class Librdmacm:
    """A program that keeps librdmacm's one connection, and dies where that is closed."""

    def __init__(self, host: Host) -> None:
        self.process = host.spawn(sys.executable, HERE / "rdma_client.py")
        self._asked = 0

    def ask(self, address: str, hint: sa.Path | None = None) -> None:
        assert self.process.popen.stdin
        self.process.popen.stdin.write(f"{address} {hint.pack().hex() if hint else ''}\n".encode())
        self.process.popen.stdin.flush()
        self._asked += 1

    def answer(self) -> sa.Path | None:
        """None where the daemon gave no path."""
        routes = self.process.wait_for(
            lambda: re.findall(r"^route=(\w*)\n", self.process.log(), re.MULTILINE)[self._asked - 1:], "an answer")
        return sa.Path.unpack(bytes.fromhex(routes[0])) if routes[0] else None

    def route(self, address: str, hint: sa.Path | None = None) -> sa.Path | None:
        self.ask(address, hint)
        return self.answer()
