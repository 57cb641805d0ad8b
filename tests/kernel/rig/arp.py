"""Resolving IP addresses with and without steering, and what that costs the whole subnet."""

import contextlib
import json
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import parts
from .adapter import PARAMETERS, all_counters
from .fabric import Fabric
from .guest import wait_until
from .host import Host

STEERING = {"arp_steering": "yes"}


@dataclass(frozen=True)
class Resolutions:
    """What programs/everyone.c prints."""

    resolved: int
    failed: int
    slowest_address: float
    last_gid: str


@contextlib.contextmanager
def counting(fabric: Fabric) -> Iterator[dict[str, int]]:
    """Fills the dictionary, at the end, with what all hosts have sent meanwhile. See kport/totals.c."""
    before = json.loads(fabric.hosts[0].read(f"{PARAMETERS}/totals"))
    sent: dict[str, int] = {}
    yield sent
    after = json.loads(fabric.hosts[0].read(f"{PARAMETERS}/totals"))
    sent.update({name: count - before[name] for name, count in after.items()})


@contextlib.contextmanager
def soliciting(host: Host) -> Iterator[list[int]]:
    """Fills the list, at the end, with the subnet's solicitations to a group, and the host's to one port.

    Another host's daemon may test itself at any time, which is a unicast.
    """
    def totals() -> tuple[int, int]:
        counters = all_counters(host)
        return (json.loads(host.read(f"{PARAMETERS}/totals"))["broadcasts"],
                sum(counters[adapter.number].unicasts for adapter in host.adapters))

    before = totals()
    sent: list[int] = []
    yield sent
    sent += [now - then for now, then in zip(totals(), before)]


def _everyone(*words: object) -> list[object]:
    return [parts.program("everyone", "-lrdmacm", "-libverbs"), *words]


def resolve(host: Host, *addresses: str, under_way: int = 256) -> Resolutions:
    """rdma_resolve_addr for each."""
    return Resolutions(**json.loads(host.run(*_everyone("now", "addr", under_way, 0, *addresses), limit=600).stdout))


def all_to_all(addresses: Mapping[Host, str], pause_ms: int) -> list[Resolutions]:
    """Each host resolves the address and route of each other, one by one in an order of its own. All start together."""
    ranks = []
    for host in addresses:
        others = [address for other, address in addresses.items() if other is not host]
        random.Random(host.number).shuffle(others)
        ranks.append(host.spawn(*_everyone("signal", "route", 1, pause_ms, *others)))
    for rank in ranks:
        rank.wait_for_log("^ready$")
    host.guest.run(parts.BUSYBOX, "kill", "-USR1", *(rank.pid for rank in ranks))
    for rank in ranks:
        assert rank.wait() == 0, rank.log()
    return [Resolutions(**json.loads(rank.stdout.splitlines()[1])) for rank in ranks]


def ipv6(host: Host) -> str:
    return f"fd00::{10 + host.number}"


def prepare(fabric: Fabric) -> None:
    """Loads the modules, for which the guest has no modprobe, and gives each host its ipv6()."""
    fabric.guest.load(parts.STEERING_MODULES)
    for host in fabric.hosts:
        host.ip(f"address add {ipv6(host)}/64 dev ib0")


def steering(host: Host, interface: str = "ib0") -> dict[str, Any]:
    """The interface's entry in the daemon's status, with its events at the top. Empty while it has none."""
    entries = [each for each in host.acmctl("status")["arp_steering"] if each["interface"] == interface]
    return {**entries[0], **entries[0]["events"]} if entries else {}


def wait_for_state(host: Host, state: str = "steering", interface: str = "ib0") -> None:
    wait_until(lambda: steering(host, interface).get("state") == state, f"{interface} on {host} to be {state}")


def wait_for_announcements(host: Host, addresses: int = 2, interface: str = "ib0") -> None:
    """Until the daemon has sent both announcements of so many addresses, since it started."""
    wait_until(lambda: int(steering(host, interface).get("announcement", 0)) >= 2 * addresses, f"{host} to announce")
