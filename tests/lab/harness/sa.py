"""Subnet administration MADs and records, from the InfiniBand specification.

A record's fields that are None are zero on the wire and left out of its component mask.
"""

import dataclasses
import ipaddress
import struct
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

GET, SET, REPORT, GET_TABLE, GET_MULTI, DELETE = 0x01, 0x02, 0x06, 0x12, 0x14, 0x15
GET_RESP, REPORT_RESP, GET_TABLE_RESP, GET_MULTI_RESP, DELETE_RESP = 0x81, 0x86, 0x92, 0x94, 0x95
CLASS_PORT_INFO, NOTICE, INFORM_INFO, NODE_RECORD = 0x01, 0x02, 0x03, 0x11
PATH_RECORD, MEMBER_RECORD, MULTIPATH_RECORD, INFORM_INFO_RECORD = 0x35, 0x38, 0x3A, 0xF3
BUSY, NO_RESOURCES, INVALID, NO_RECORDS, TOO_FEW_FIELDS, DENIED = 0x0001, 0x0100, 0x0200, 0x0300, 0x0600, 0x0700
GREATER, LESS, EXACTLY, BEST = range(4)

R = TypeVar("R", bound="Record")


def gid_bytes(text: str) -> bytes:
    return ipaddress.IPv6Address(text).packed


def gid_text(raw: bytes) -> str:
    return str(ipaddress.IPv6Address(raw))


@dataclass(frozen=True)
class Record:
    ATTRIBUTE: ClassVar[int]
    # Each component's name and width in bits, in the order of the mask's bits. "" is reserved.
    LAYOUT: ClassVar[tuple[tuple[str, int], ...]]

    @classmethod
    def size(cls) -> int:
        return sum(bits for _, bits in cls.LAYOUT) // 8

    def mask(self) -> int:
        mask = sum(1 << bit for bit, (name, _) in enumerate(self.LAYOUT) if getattr(self, name, None) is not None)
        # A service ID has two bits.
        return mask | (mask & 1) << 1 if self.LAYOUT[0][0] == "service_id" else mask

    def pack(self) -> bytes:
        number = 0
        for name, bits in self.LAYOUT:
            value = getattr(self, name, None) or 0
            value = int(ipaddress.IPv6Address(value)) if isinstance(value, str) else int(value)
            if value >> bits:
                raise ValueError(f"{name} has {bits} bits, too few for {value}")
            number = number << bits | value
        return number.to_bytes(self.size(), "big")

    @classmethod
    def unpack(cls: type[R], raw: bytes) -> R:
        number = int.from_bytes(raw[:cls.size()], "big")
        fields: dict[str, Any] = {}
        for name, bits in reversed(cls.LAYOUT):
            number, value = divmod(number, 1 << bits)
            if name:
                fields[name] = str(ipaddress.IPv6Address(value)) if bits == 128 else value
        return cls(**fields)

    def replace(self: R, **changes: Any) -> R:
        return dataclasses.replace(self, **changes)


_SELECTED = (("mtu_selector", 2), ("mtu", 6), ("rate_selector", 2), ("rate", 6), ("lifetime_selector", 2),
             ("lifetime", 6))


@dataclass(frozen=True)
class Path(Record):
    ATTRIBUTE = PATH_RECORD
    LAYOUT = (("service_id", 64), ("", 0), ("dgid", 128), ("sgid", 128), ("dlid", 16), ("slid", 16),
              ("raw_traffic", 1), ("", 3), ("flow_label", 20), ("hop_limit", 8), ("tclass", 8), ("reversible", 1),
              ("numb_path", 7), ("pkey", 16), ("qos_class", 12), ("sl", 4), *_SELECTED, ("preference", 8), ("", 48))

    service_id: int | None = None
    dgid: str | None = None
    sgid: str | None = None
    dlid: int | None = None
    slid: int | None = None
    raw_traffic: int | None = None
    flow_label: int | None = None
    hop_limit: int | None = None
    tclass: int | None = None
    reversible: int | None = None
    numb_path: int | None = None
    pkey: int | None = None
    qos_class: int | None = None
    sl: int | None = None
    mtu_selector: int | None = None
    mtu: int | None = None
    rate_selector: int | None = None
    rate: int | None = None
    lifetime_selector: int | None = None
    lifetime: int | None = None
    preference: int | None = None


@dataclass(frozen=True)
class Member(Record):
    ATTRIBUTE = MEMBER_RECORD
    LAYOUT = (("mgid", 128), ("port_gid", 128), ("qkey", 32), ("mlid", 16), *_SELECTED[:2], ("tclass", 8),
              ("pkey", 16), *_SELECTED[2:], ("sl", 4), ("flow_label", 20), ("hop_limit", 8), ("scope", 4),
              ("join_state", 4), ("proxy_join", 1), ("", 23))

    mgid: str | None = None
    port_gid: str | None = None
    qkey: int | None = None
    mlid: int | None = None
    mtu_selector: int | None = None
    mtu: int | None = None
    tclass: int | None = None
    pkey: int | None = None
    rate_selector: int | None = None
    rate: int | None = None
    lifetime_selector: int | None = None
    lifetime: int | None = None
    sl: int | None = None
    flow_label: int | None = None
    hop_limit: int | None = None
    scope: int | None = None
    join_state: int | None = None
    proxy_join: int | None = None

    @classmethod
    def creating(cls, mgid: str, port_gid: str, **fields: Any) -> "Member":
        """A full member's join, with all that the SA needs to create the group."""
        return cls(mgid, port_gid, qkey=0x1234, tclass=0, pkey=0xFFFF, sl=0, flow_label=0,
                   join_state=1).replace(**fields)


_HEADER = struct.Struct(">BBBBH2xQH2xIBBB9xQH2xQ")


@dataclass(frozen=True)
class Mad:
    method: int
    attribute: int
    data: bytes = b""
    mask: int = 0
    tid: int = 0
    status: int = 0
    modifier: int = 0
    rmpp_flags: int = 0  # 1 sends it by RMPP, as GetMulti needs.
    sm_key: int = 0
    stride: int = 0  # Of a table's records, in bytes.
    mgmt_class: int = 3
    class_version: int = 2

    @classmethod
    def of(cls, method: int, record: Record, **fields: Any) -> "Mad":
        return cls(method, record.ATTRIBUTE, record.pack(), **{"mask": record.mask(), **fields})

    def pack(self) -> bytes:
        rmpp = self.rmpp_flags & 1
        raw = _HEADER.pack(1, self.mgmt_class, self.class_version, self.method, self.status, self.tid,
                           self.attribute, self.modifier, rmpp, rmpp, self.rmpp_flags, self.sm_key,
                           self.stride // 8, self.mask) + self.data
        return raw if rmpp else raw.ljust(256, b"\0")

    @classmethod
    def unpack(cls, raw: bytes) -> "Mad":
        (_, mgmt_class, version, method, status, tid, attribute, modifier, _, _, flags, sm_key, offset,
         mask) = _HEADER.unpack_from(raw)
        return cls(method, attribute, raw[_HEADER.size:], mask, tid, status, modifier, flags, sm_key, offset * 8,
                   mgmt_class, version)

    def record(self, kind: type[R]) -> R:
        return kind.unpack(self.data)

    def table(self, kind: type[R]) -> list[R]:
        starts = range(0, len(self.data) - self.stride + 1, self.stride) if self.stride else range(0)
        return [kind.unpack(self.data[start:start + self.stride]) for start in starts]
