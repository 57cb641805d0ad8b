"""Debian's systemd on a host, with our units."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import BUILD

from .guest import Process, wait_until
from .parts import BUSYBOX, SOURCES

if TYPE_CHECKING:
    from .host import Host

UNITS = SOURCES.parents[1] / "packaging/systemd"


class Systemd:
    """Host.boot_systemd makes it. The host's later programs run in its PID namespace."""

    def __init__(self, host: "Host") -> None:
        self.host = host
        self.pid = host.start_as_first(SOURCES / "rig/boot_systemd", UNITS / "acmd.sysusers")
        wait_until(lambda: host.exists("/run/systemd/private"), "systemd")

    def install(self, build: Path = BUILD, units: Path = UNITS) -> None:
        """Puts the programs and units in place, over any older ones, as a package would. It starts nothing."""
        self.host.run(BUSYBOX, "sh", "-ec", f"""
            rm -f /usr/local/sbin/*
            cd {shlex.quote(str(build))}/bin; cp acmd acmd-setup acmctl /usr/local/sbin
            for name in map fetch serve; do [ ! -e acmd-$name ] || cp acmd-$name /usr/local/sbin; done
            cd {shlex.quote(str(units))}; cp *.service *.socket /run/units""")
        self.systemctl("daemon-reload")

    def systemctl(self, *words: object, **arguments: Any) -> Process:
        return self.host.run("systemctl", *words, **arguments)

    def show(self, name: str, unit: str = "acmd") -> str:
        return self.systemctl("show", "--value", "--property", name, unit).stdout.strip()

    def processes(self) -> dict[str, dict[str, str]]:
        """The fields of /proc/PID/status for each of the product's processes, by name. `User` is added."""
        users = {line.split(":")[2]: line.split(":")[0] for line in self.host.read("/etc/passwd").splitlines()}
        listing = self.host.run(BUSYBOX, "sh", "-c", "cat /proc/[1-9]*/status", check=False).stdout
        found = {}
        for text in listing.split("Name:")[1:]:
            lines = f"Name:{text}".splitlines()
            fields = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
            if fields["Name"].startswith(("acmd", "rdma-")):
                found[fields["Name"]] = {**fields, "User": " ".join({users[uid] for uid in fields["Uid"].split()})}
        return found

    def log(self) -> str:
        """What the daemons have logged, and then systemd."""
        return self.host.sh(r"cat /run/log || true; dmesg | grep 'systemd\[1\]' | tail -n 30")
