"""Cache hits: acmd and stock ibacm beside a bare epoll echo server, and then each kind of question at several sizes.

Client and server share one core, so the rate is that of their work and not of waking another core.
"""

import argparse
import ipaddress
import itertools
import os
import sys
from collections.abc import Callable

from measure import ECHO_TARGET, Rates, load, pin
from harness import BUILD, Host, Lab
from made_up_ports import add_ports, gid, lid, start_with_paths

CORE = max(os.sched_getaffinity(0))
# How many destinations the daemon knows, and how many of them the client goes round. One that is not asked for within
# a second needs a probe first, so the last size times the lab's probes more than hits.
SIZES = ((8, 8), (40_000, 500), (40_000, 40_000))


def ipv6(number: int) -> str:
    return str(ipaddress.ip_address("fd00::1:0") + number)


# How each spells a destination, and its flags for bench_load.
KINDS: dict[str, tuple[Callable[[int], object], tuple[str, ...]]] = {
    "by GID": (gid, ("--by", "gid")),
    "by LID": (lid, ("--by", "lid")),
    "by IPv6": (ipv6, ()),
    "with a selector": (gid, ("--by", "gid", "--selector")),
    "through libacmd": (gid, ("--by", "gid", "--library")),
}


def start_echo(host: Host) -> None:
    echoing = host.spawn(BUILD / "bin/bench_echo", "/run/ibacm-unix.sock")
    echoing.wait_for_log("ready")
    pin(echoing.pid, CORE)


def beside_stock(rounds: int, milliseconds: int) -> bool:
    with Lab(hosts=11) as lab:
        ours, stock, echo, *peers = lab.hosts
        for peer in peers:
            peer.start_acmd()
        start_echo(echo)
        for server in (stock.start_stock(), ours.start_acmd()):
            pin(server.pid, CORE)
        servers = {"echo": echo, "ibacm": stock, "acmd": ours}
        destinations = {"name": [peer.name for peer in peers], "gid": [peer.gid for peer in peers]}

        def rate(name: str, kind: str, *words: object) -> float:
            host = servers[name]
            return float(load(host, "--by", kind, "--source", host, *words, *destinations[kind], core=CORE)["rate"])

        for name, kind in itertools.product(servers, destinations):
            rate(name, kind)
        print(f"Cache hits a second, for {len(peers)} destinations, client and server on one core")
        print(Rates.HEADING)
        met = True
        for kind, count in itertools.product(destinations, (1, 64)):
            rates = Rates(rounds, lambda name: rate(name, kind, "--connections", count, "--milliseconds", milliseconds))
            met &= rates.check(f"by {kind}", count, "echo", ECHO_TARGET)
        return met


def each_kind(rounds: int, milliseconds: int) -> None:
    with Lab(hosts=len(SIZES) + 1) as lab:
        echo, *hosts = lab.hosts
        start_echo(echo)
        add_ports(lab, max(known for known, _ in SIZES))
        print("\nEach kind of question, with one open. A question that waits for a probe is timed too.")
        print(f"{'':<18}{'known':>8}{'in use':>8}{'echo':>10}{'acmd':>10}{'acmd/echo':>11}{'probes a question':>19}")
        for host, (size, in_use) in zip(hosts, SIZES):
            host.write_config(hosts="".join(f"{ipv6(number)} {gid(number)}\n" for number in range(size)))
            pin(start_with_paths(host, size, {"addr_preload": "acm_hosts"}).pid, CORE)
            for kind, (spell, flags) in KINDS.items():
                file = lab.folder / "destinations"
                file.write_text("\n".join(str(spell(number)) for number in range(0, size, size // in_use)))
                plain = ("--file", file, *(flag for flag in flags if flag != "--library"))
                questions = probes = 0

                def rate(name: str) -> float:
                    nonlocal questions, probes
                    if name == "echo":  # libacmd would not take its own request for a reply.
                        return float(load(echo, *plain, "--milliseconds", milliseconds, core=CORE)["rate"])
                    load(host, *plain, "--connections", 64, "--milliseconds", 100, core=CORE)  # To warm up.
                    lab.reset_stats()
                    result = load(host, "--file", file, *flags, "--milliseconds", milliseconds, core=CORE)
                    questions += result["requests"]
                    probes += lab.stats().probes(host.name)
                    return float(result["rate"])

                rates = Rates(rounds, rate, ("echo", "acmd"))
                print(f"{kind:<18}{size:>8,}{in_use:>8,}{rates.of('echo'):>10,.0f}{rates.of('acmd'):>10,.0f}"
                      f"{rates.ratio('acmd', 'echo'):>11.2f}{probes / questions:>19.3f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25, help="beside ibacm")
    parser.add_argument("--milliseconds", type=int, default=60, help="of each server's turn there")
    parser.add_argument("--kind-rounds", type=int, default=3)
    parser.add_argument("--kind-milliseconds", type=int, default=300)
    arguments = parser.parse_args()
    met = beside_stock(arguments.rounds, arguments.milliseconds)
    each_kind(arguments.kind_rounds, arguments.kind_milliseconds)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
