"""The kernel's requests for known paths: acmd and stock ibacm beside a bare netlink echo server.

A program plays the kernel, over real netlink sockets. It shares a core with the server, as in `hits`. Each request
names a service ID, as all of rdma_cm's do.
"""

import argparse
import os
import sys

from measure import AS_IF_KERNEL, ECHO_TARGET, Rates, ask_as_kernel, pin
from acmctl import ctl_json
from harness import BUILD, Host, Lab, sa, wait_until
from harness.fabric_map import FabricMap
from kernel_job import start_for_kernel

SERVICE_ID = 0x1061144  # As bench_kernel asks.
QOS = f"qos-ulps\ndefault : 0\nany, service-id {SERVICE_ID:#x} : 3\nend-qos-ulps\n"
# For so many open requests: the server to compare with, and the share of its rate.
TARGETS = {1: ("echo", ECHO_TARGET), 64: ("ibacm", 2)}


def has_map(host: Host) -> bool:
    host.resolve(sa.Path(dlid=0xBEEF))  # An idle daemon fetches nothing.
    return bool(ctl_json(host, "status")["fabric_map"][0]["state"] == "fresh")


def measure(kind: str, arguments: argparse.Namespace, *, qos: str | None = None, with_map: bool = False) -> bool:
    core = max(os.sched_getaffinity(0))
    with Lab(hosts=12, qos=qos) as lab:
        ours, stock, echo, publisher, *peers = lab.hosts
        destinations = [peer.gid for peer in peers]
        options: dict[str, object] = {}
        if with_map:
            fabric_map = FabricMap(publisher)
            fabric_map.publish()
            options["fabric_map"] = fabric_map.folder
        echoing = echo.spawn(BUILD / "bin/bench_kernel", "echo")
        echoing.wait_for_log("ready")
        start_for_kernel([stock], None)
        stock.wait_joined()
        assert stock.daemon
        for server in (echoing, stock.daemon, ours.start_acmd(options, env=AS_IF_KERNEL)):
            pin(server.pid, core)
        if with_map:
            wait_until(lambda: has_map(ours), "the map")
            ours.resolve(sa.Path(dgid=publisher.gid))  # The first path is checked with the SA, and then cached.
        servers = {"echo": echo, "ibacm": stock, "acmd": ours}
        for host in servers.values():
            ask_as_kernel(host, destinations, len(destinations))

        met = True
        for under_way, target in TARGETS.items():
            rates = Rates(arguments.rounds,
                          lambda name: ask_as_kernel(servers[name], destinations, arguments.requests, under_way, core))
            met &= rates.check(kind, under_way, *target)

        # What was timed must be what the row says.
        path = ours.resolve(sa.Path(dgid=destinations[0], service_id=SERVICE_ID)).path
        assert path and path.sl == (3 if qos else 0)
        answers = ctl_json(ours, "resolve", "--explain", *(f"gid:{gid}" for gid in destinations))["answers"]
        origins = [answer["steps"]["path"]["origin"] for answer in answers]
        assert {origin == "fabric_map" for origin in origins} == {with_map}, origins
        return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--requests", type=int, default=8_000, help="of each server's turn")
    arguments = parser.parse_args()
    print("The kernel's requests a second, for 8 destinations, both sides on one core")
    print(Rates.HEADING)
    met = [measure("from the cache", arguments), measure("from the map", arguments, with_map=True),
           measure("under QoS", arguments, qos=QOS)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
