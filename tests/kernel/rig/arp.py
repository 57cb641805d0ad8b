"""Resolving many IP addresses, and what that costs the whole subnet."""

import contextlib
import json
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from . import parts
from .adapter import PARAMETERS
from .fabric import Fabric
from .host import Host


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
