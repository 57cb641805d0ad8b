"""Stands in for systemd: it holds the listening sockets, and hears notices."""

import os
import socket
import sys
import threading
from collections.abc import Sequence

from daemon_tools import ACMD, spawn_through
from harness import Host, Process

# Renumbers the descriptors from 3 up, and executes the rest of its arguments.
LAUNCHER = """
import fcntl, os, sys
fds = [int(fd) for fd in sys.argv[1].split()]
high = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3 + len(fds)) for fd in fds]
for fd in fds:
    os.close(fd)
for number, fd in enumerate(high, 3):
    os.dup2(fd, number)
os.execve(sys.argv[2], sys.argv[2:], {**os.environ, "LISTEN_PID": str(os.getpid()), "LISTEN_FDS": str(len(fds))})
"""


class ServiceManager:
    def __init__(self, host: Host, sockets: Sequence[str] = ("ibacm-unix.sock",)) -> None:
        host.up()
        self.host = host
        self.sockets = [socket.create_server(str(host.run_dir / name), family=socket.AF_UNIX, backlog=4096)
                        for name in sockets]
        self.states: list[str] = []
        self._notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notify.bind(str(host.run_dir / "notify"))
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def _listen(self) -> None:
        while True:
            text, fds, _, _ = socket.recv_fds(self._notify, 4096, 1)
            if not text:
                return
            fields = dict(line.split("=", 1) for line in text.decode().splitlines())
            self.states += [state for state in ("READY", "RELOADING", "STOPPING", "WATCHDOG") if state in fields]
            for fd in fds:
                os.close(fd)

    def catch_up(self) -> None:
        """Returns once all notices that have been sent are dealt with."""
        near, far = socket.socketpair()
        with near, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.connect(self._notify.getsockname())
            with far:
                socket.send_fds(sender, [b"BARRIER=1"], [far.fileno()])
            near.recv(1)

    def spawn(self, **env: str) -> Process:
        fds = [each.fileno() for each in self.sockets]
        return spawn_through(self.host, sys.executable, "-c", LAUNCHER, " ".join(map(str, fds)), ACMD,
                             "--systemd", env={"NOTIFY_SOCKET": "/run/notify", **env}, pass_fds=fds)

    def start(self, **env: str) -> Process:
        self.states.clear()
        daemon = self.spawn(**env)
        daemon.wait_for(lambda: "READY" in self.states, "telling that it is ready")
        self.catch_up()
        return daemon

    def stop(self) -> None:
        assert self.host.daemon and self.host.daemon.stop() == 0
        self.catch_up()

    def close(self) -> None:
        self._notify.shutdown(socket.SHUT_RD)
        self._thread.join()
        for each in (self._notify, *self.sockets):
            each.close()
