"""ibacm's client protocol."""

import os
import socket
import struct
from dataclasses import dataclass

from .peer import decode_address, encode_address
from .process import PATIENCE
from .sa import Path

RESOLVE, COUNTERS, ENDPOINT, ACK = 1, 2, 3, 0x80
(OK, ENOMEM, EINVAL, ENODATA, _, ENOTCONN, ETIMEDOUT, ESRCADDR, ESRCTYPE, EDESTADDR, EDESTTYPE) = range(11)
NAME, IPV4, IPV6, PATH = 1, 2, 3, 0x10
SOURCE, DEST, NO_DELAY, QUERY_SA = 1, 2, 1 << 30, 1 << 31
COUNTER_NAMES = ("error", "resolve", "nodata", "addr_query", "addr_cache", "route_query", "route_cache")

_ENTRY = struct.Struct("=IH2x64s")


def _order(opcode: int) -> str:
    return "=" if opcode & 0x0F == RESOLVE else ">"


def entry(kind: int, flags: int, value: bytes) -> bytes:
    return _ENTRY.pack(flags, kind, value)


def address_entry(address: str, flags: int) -> bytes:
    kind, raw = encode_address(address)
    return entry(kind, flags, raw)


def message(opcode: int, body: bytes = b"", *, tid: int = 0, data: tuple[int, int, int] = (0, 0, 0),
            version: int = 1, length: int | None = None) -> bytes:
    size = 16 + len(body) if length is None else length
    return struct.pack(_order(opcode) + "6BH", version, opcode, 0, *data, size) + struct.pack("=Q", tid) + body


def resolve_request(dest: str | Path, source: str | None = None, *, hint: Path | None = None, flags: int = 0,
                    tid: int = 0) -> bytes:
    """By name, IPv4 or IPv6 address, or by a path record with a DGID or DLID."""
    if isinstance(dest, Path):
        return message(RESOLVE, entry(PATH, flags, dest.pack()), tid=tid)
    body = (address_entry(source, SOURCE) if source else b"") + address_entry(dest, DEST | flags)
    return message(RESOLVE, body + (entry(PATH, 0, hint.pack()) if hint else b""), tid=tid)


@dataclass(frozen=True)
class Reply:
    opcode: int
    status: int
    data: tuple[int, ...]
    tid: int
    body: bytes

    @property
    def entries(self) -> list[tuple[int, int, bytes]]:
        """Flags, type and value."""
        return [(flags, kind, raw) for flags, kind, raw in _ENTRY.iter_unpack(self.body)]

    @property
    def path(self) -> Path | None:
        paths = [Path.unpack(raw) for _, kind, raw in self.entries if kind == PATH]
        return paths[0] if paths and self.status == OK else None

    @property
    def source(self) -> str | None:
        return next((decode_address(kind, raw) for _, kind, raw in self.entries if kind != PATH), None)


@dataclass(frozen=True)
class Endpoint:
    guid: int
    port: int
    port_count: int
    pkey: int
    provider: str
    addresses: tuple[str, ...]


class Client:
    """One connection, to a unix socket's path or over a socket that is connected already."""

    def __init__(self, target: "os.PathLike[str] | str | socket.socket", timeout: float = PATIENCE) -> None:
        if isinstance(target, socket.socket):
            self.socket = target
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            try:
                self.socket.connect(os.fspath(target))
            except OSError:
                self.socket.close()
                raise
        self.socket.settimeout(timeout)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def send(self, raw: bytes) -> None:
        self.socket.sendall(raw)

    def _read(self, size: int) -> bytes:
        raw = b""
        while len(raw) < size:
            if not (more := self.socket.recv(size - len(raw))):
                raise EOFError("the daemon closed the connection")
            raw += more
        return raw

    def receive(self) -> Reply:
        header = self._read(16)
        _, opcode, status, *data, size = struct.unpack_from(_order(header[1]) + "6BH", header)
        return Reply(opcode, status, tuple(data), struct.unpack_from("=Q", header, 8)[0], self._read(size - 16))

    def ask(self, raw: bytes) -> Reply:
        self.send(raw)
        return self.receive()

    def resolve(self, dest: str | Path, source: str | None = None, *, hint: Path | None = None,
                flags: int = 0) -> Reply:
        return self.ask(resolve_request(dest, source, hint=hint, flags=flags))

    def counters(self, endpoint: int = 0) -> dict[str, int]:
        reply = self.ask(message(COUNTERS, data=(0, endpoint, 0)))
        return dict(zip(COUNTER_NAMES, struct.unpack_from(f">{reply.data[0]}Q", reply.body)))

    def endpoints(self) -> list[Endpoint]:
        found: list[Endpoint] = []
        while (reply := self.ask(message(ENDPOINT, data=(len(found) + 1, 0, 0)))).status == OK:
            guid, port, ports, pkey, count = struct.unpack_from(">QBB2xHH", reply.body)
            provider, *names = (decode_address(NAME, reply.body[16 + 64 * i:][:64]) for i in range(count + 1))
            found.append(Endpoint(guid, port, ports, pkey, provider, tuple(names)))
        return found
