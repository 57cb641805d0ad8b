"""ibacm's protocol between daemons."""

import ipaddress
import struct
from dataclasses import dataclass

from .sa import gid_bytes, gid_text

REQUEST, REPLY = 0x01, 0x81
NAME, IPV4, IPV6, GID, LID = range(1, 6)

_LAYOUT = struct.Struct(">BBBBHHQ5B3x64s64s104s")


def group(pkey: int = 0xFFFF, rate: int = 3, mtu: int = 4) -> str:
    """The MGID of a resolution group; by default that of 10 Gb/s and 2048 bytes."""
    return gid_text(struct.pack(">IHBBB7x", 0xFF154001, pkey | 0x8000, 0, rate, mtu))


def encode_address(text: str) -> tuple[int, bytes]:
    """The type, which the client protocol shares, and the bytes."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return NAME, text.encode()
    return IPV4 if address.version == 4 else IPV6, address.packed


def decode_address(kind: int, raw: bytes) -> str:
    if kind == NAME:
        return raw.split(b"\0")[0].decode(errors="replace")
    if kind == LID:
        return str(int.from_bytes(raw[:2], "big"))
    return str(ipaddress.ip_address(raw[:4 if kind == IPV4 else 16]))


@dataclass(frozen=True)
class Message:
    method: int = REQUEST
    tid: int = 1
    dest: str | None = None
    source: str | None = None
    groups: tuple[str, ...] = (group(),)
    status: int = 0

    def pack(self) -> bytes:
        dest_type, dest = encode_address(self.dest) if self.dest else (0, b"")
        source_type, source = encode_address(self.source) if self.source else (0, b"")
        return _LAYOUT.pack(1, 0x2C, 1, self.method, self.status << 8, 1, self.tid, dest_type, 64 if dest else 0,
                            source_type, 64 if source else 0, len(self.groups), dest, source,
                            b"".join(map(gid_bytes, self.groups)))

    @classmethod
    def unpack(cls, raw: bytes) -> "Message":
        (_, mgmt_class, _, method, status, _, tid, dest_type, _, source_type, _, count, dest, source,
         groups) = _LAYOUT.unpack(raw)
        if mgmt_class != 0x2C:
            raise ValueError(f"class {mgmt_class:#x} is not ACM's")
        return cls(method, tid, decode_address(dest_type, dest) if dest_type else None,
                   decode_address(source_type, source) if source_type else None,
                   tuple(gid_text(groups[i * 16:i * 16 + 16]) for i in range(min(count, 6))), status >> 8)
