"""Runs acmd-map in a lab, and reads what it has published."""

import json
import time
from pathlib import Path
from typing import Any

from . import clock
from .host import Host
from .process import PATIENCE, Process


class FabricMap:
    """A map's folder. Its publishers run on `host` unless another is named."""

    def __init__(self, host: Host, folder: Path | None = None) -> None:
        self.host = host
        self.folder = folder or host.lab.folder / "map"
        self.publisher: Process | None = None

    def start(self, *flags: object, host: Host | None = None, share: int = 100, key: bool = True) -> Process:
        if key:
            key_file = self.host.lab.folder / "sa-key"
            key_file.write_text("0x1\n")  # That of a lab's OpenSM.
            flags += ("--sa-key-file", key_file)
        self.publisher = (host or self.host).spawn("acmd-map", "publish", self.folder, f"--share={share}", *flags)
        return self.publisher

    def publish(self, *flags: object, timeout: float = PATIENCE, key: bool = True) -> Process:
        """Starts a publisher, and waits until the map is whole."""
        publisher = self.start(*flags, key=key)
        self.wait_whole(timeout)
        return publisher

    def serve(self, *flags: object) -> Process:
        """As the unit does, for hosts that find it. Unlike the others, it shares the daemons' clock."""
        key_file = self.host.lab.folder / "sa-key"
        key_file.write_text("0x1\n")  # It would see the SMs of all labs.
        # It stands for a machine of its own: see Nginx.
        self.publisher = self.host.spawn("setsid", "acmd-map", "publish", "--sa-key-file", key_file, *flags,
                                         env=clock.environment({"STATE_DIRECTORY": str(self.folder)}))
        self.wait_whole()
        return self.publisher

    def json(self, command: str, *flags: object) -> Any:
        """What status or show prints for each partition."""
        output = self.host.run("acmd-map", command, self.folder, "--json", *flags, check=False).stdout
        return json.loads(output)["partitions"] if output else []

    def report(self) -> Any:
        """All that status prints."""
        return json.loads(self.host.run("acmd-map", "status", self.folder, "--json", check=False).stdout)

    def wait_seen(self, since: float, states: tuple[str, ...] = ("whole", "filling"),
                  timeout: float = PATIENCE) -> None:
        """Until each head is from a round that began after the wall time `since`."""

        def seen() -> bool:
            time.sleep(0.1)  # Each try starts a program.
            heads = [head for head in self.json("status") if head["state"] != "retired"]
            return bool(heads) and all(head["state"] in states and head["seen"] > since for head in heads)

        assert self.publisher
        self.publisher.wait_for(seen, f"a head that is {' or '.join(states)}", timeout)

    def wait_whole(self, timeout: float = PATIENCE) -> None:
        """Until the map is whole, with all that has happened so far."""
        self.wait_seen(time.time(), ("whole",), timeout)

    def metric(self, name: str) -> float:
        """The sum of the samples whose name and labels begin like this, after acmd_publisher_."""
        lines = (self.folder / "metrics").read_text().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"acmd_publisher_{name}"))
