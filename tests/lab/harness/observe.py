"""Counters and captured packets."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import peer, sa
from .control import Control
from .process import PATIENCE, wait_until


@dataclass(frozen=True)
class Violation:
    host: str
    program: str
    rule: str
    detail: str
    count: int


class Stats:
    """Counts since the last reset. A retry by the MAD layer counts as a request."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.drops: dict[str, int] = data["drops"]
        self.violations = [Violation(**entry) for entry in data["violations"]]

    def __repr__(self) -> str:
        return f"Stats({self.data})"

    def _sum(self, table: str, column: str, **wanted: str | None) -> int:
        return sum(row[column] for row in self.data[table]
                   if all(value in (None, row[key]) for key, value in wanted.items()))

    def sa(self, attribute: str | None = None, method: str | None = None, host: str | None = None) -> int:
        """For example sa("PathRecord", "GetTable", host="node1")."""
        return self._sum("sa", "count", attribute=attribute, method=method, host=host)

    def multicasts(self, host: str | None = None) -> int:
        return self._sum("datagrams", "multicasts", host=host)

    def unicasts(self, host: str | None = None) -> int:
        return self._sum("datagrams", "unicasts", host=host)

    def probes(self, host: str | None = None) -> int:
        """Those that it sent."""
        return self._sum("probes", "sent", host=host)

    def probes_answered(self, host: str | None = None) -> int:
        """Those that it sent, and whose reply came in time."""
        return self._sum("probes", "answered", host=host)

    def probes_received(self, host: str | None = None) -> int:
        return self._sum("probes", "received", host=host)


@dataclass(frozen=True)
class Packet:
    """`kind` is multicast, unicast, probe or to-sa, sent by `host`; or from-sa, sent to it."""

    kind: str
    host: str
    port: str
    data: bytes
    sgid: str = ""
    dgid: str = ""
    slid: int = 0
    dlid: int = 0
    source_qpn: int = 0
    dest_qpn: int = 0
    pkey: int = 0
    sl: int = 0

    @property
    def message(self) -> peer.Message:
        return peer.Message.unpack(self.data)

    @property
    def mad(self) -> sa.Mad:
        return sa.Mad.unpack(self.data)


class Capture:
    """What programs and the SA send from now on, whether or not it arrives."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._packets: list[Packet] = []
        control.send("capture")
        control.receive()

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *_: object) -> None:
        self._control.socket.close()

    def _read(self) -> None:
        # The reply to a command follows all that was captured before it, and is the only empty one.
        self._control.send("capture")
        while line := self._control.receive():
            fields = json.loads(line)
            self._packets.append(Packet(**fields | {"data": bytes.fromhex(fields["data"])}))

    def packets(self, kind: str | None = None, host: str | None = None) -> list[Packet]:
        self._read()
        return [p for p in self._packets if kind in (None, p.kind) and host in (None, p.host)]

    def wait_for(self, kind: str | None = None, host: str | None = None,
                 where: Callable[[Packet], object] = lambda _: True, timeout: float = PATIENCE) -> Packet:
        return wait_until(lambda: next((p for p in self.packets(kind, host) if where(p)), None),
                          f"a packet of kind {kind}, host {host}", timeout)

    def clear(self) -> None:
        self._read()
        self._packets.clear()
