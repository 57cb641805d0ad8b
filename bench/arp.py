"""A whole job's start on the real kernel: each host resolves the address and route of each other, from cold.

It counts what the subnet carries. The kernel asks only node0's daemon for paths, so that one sees all adapters and
keeps a cache for each; the other hosts' daemons only steer. All hosts share one slow processor, where a reply to
24 at once would take longer than on any real host. So each rank rests for a random time between its peers.

The publisher runs on the SM's host, and compares paths with the SA's whether or not a job starts. Its requests for
paths have a column of their own, and sa_paths has those of the hosts.
"""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Targets
from harness import STOCK_IBACM

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/kernel"))
from rig import Fabric, Host, arp  # noqa: E402
from rig.adapter import all_counters  # noqa: E402

MAP = "/dev/rig/map"  # All hosts see it.
CONTENDERS = ("no daemon", "ibacm", "acmd", "acmd, map", "acmd, map, steering")
COLUMNS = ("broadcasts", "deliveries", "unicasts", "announcements", "probes", "sa_paths", "sa_joins", "publisher")
TARGETS = (("broadcasts", "broadcasts", 0), ("joins", "sa_joins", 0), ("a host's requests for paths", "busiest", 1))


def start_cold(fabric: Fabric) -> None:
    """No addresses, no neighbours, no groups of other hosts, and no paths in IPoIB."""
    for host in fabric.hosts:
        host.ip("address flush dev ib0", "link set ib0 down", "link set ib0 up")
    for host in fabric.hosts:
        host.adapter.wait_for_carrier()


def give_addresses(hosts: list[Host]) -> None:
    for host in hosts:
        host.ip(f"address add {host.ipv4}/24 dev ib0", f"address add {arp.ipv6(host)}/64 dev ib0")


def start_steering(hosts: list[Host]) -> None:
    """As in a cluster that boots together: the daemons run before the addresses come."""
    for host in hosts[1:]:
        host.write_config({"log_file": "stderr", "librdmacm": "kernel", **arp.STEERING})
        host.daemon = host.spawn(*host.adapter.alone(), "acmd", "-P")
        host.daemons.append(host.daemon)
    daemons = [daemon for host in hosts for daemon in host.daemons]
    for daemon in daemons:
        daemon.wait_for_log("ready for clients")
    give_addresses(hosts)
    for daemon in daemons:
        daemon.wait_for_log("steering solicitations")


def start(fabric: Fabric, contender: str) -> None:
    first = fabric.hosts[0]
    if contender == "ibacm":
        first.write_config("acme_plus_kernel_only yes\nlog_file stderr\nlog_level 0\n",
                           "".join(f"{host} {host.adapter.name} 1 default\n" for host in fabric.hosts))
        first.spawn(STOCK_IBACM, "-P")
    elif contender != "no daemon":
        steering = arp.STEERING if "steering" in contender else {}
        first.start_acmd({"fabric_map": MAP if "map" in contender else "none", **steering}, joined=False)
    if "map" in contender:
        beside_sm = fabric.sm.host
        beside_sm.sh(f"rm -rf {MAP}")
        beside_sm.spawn(*beside_sm.adapter.alone(), "acmd-map", "publish", MAP, "--partition=ffff",
                        "--listen=none").wait_for_log("whole, with")
    (start_steering if "steering" in contender else give_addresses)(fabric.hosts)
    fabric.pass_time(4)  # For the daemons' joins and announcements.


@contextlib.contextmanager
def counting(fabric: Fabric) -> Iterator[dict[str, int]]:
    """As arp.counting, with the hosts' requests for paths apart from the rest, and the busiest host's."""
    def requests() -> list[int]:
        return [each.path_requests for each in all_counters(fabric.hosts[0])[:len(fabric.hosts)]]

    with arp.counting(fabric) as sent:
        before = requests()
        yield sent
        of_hosts = [now - then for now, then in zip(requests(), before)]
    sent.update(publisher=sent["sa_paths"] - sum(of_hosts), sa_paths=sum(of_hosts), busiest=max(of_hosts))


def job(fabric: Fabric, contender: str, family: int, pause_ms: int) -> dict[str, int]:
    start_cold(fabric)
    with counting(fabric) as at_boot:
        start(fabric, contender)
    with counting(fabric) as sent:
        ranks = arp.all_to_all({host: host.ipv4 if family == 4 else arp.ipv6(host) for host in fabric.hosts}, pause_ms)
    assert not any(rank.failed for rank in ranks), ranks
    for name, counts in ((f"IPv{family}, {contender}", sent), ("  before the job", at_boot)):
        print(f"{name:<28}" + "".join(f"{counts[column]:>15,}" for column in COLUMNS), flush=True)
    problems = fabric.reset()
    assert not problems, problems
    return sent


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=24)
    parser.add_argument("--pause-ms", type=int, default=500, help="the longest rest of a rank")
    parser.add_argument("--only", choices=CONTENDERS, action="append")
    arguments = parser.parse_args()
    targets = Targets()
    with Fabric((1,) * arguments.hosts, partitions="Default=0x7fff,ipoib,rate=7:ALL=full;\n", shared=True) as fabric:
        arp.prepare(fabric)
        # The guest's hosts share one table.
        fabric.hosts[0].ip(*(f"ntable change name {name}_cache thresh2 8192 thresh3 8192" for name in ("arp", "ndisc")))
        print(f"{f'{arguments.hosts} hosts':<28}" + "".join(f"{column:>15}" for column in COLUMNS))
        for contender in arguments.only or CONTENDERS:
            for family in (4, 6):
                sent = job(fabric, contender, family, arguments.pause_ms)
                if "steering" in contender:
                    for name, column, most in TARGETS:
                        targets.check(f"IPv{family}: {name}", str(sent[column]), f"at most {most}",
                                      sent[column] <= most)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
