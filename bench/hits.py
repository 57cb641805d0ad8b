"""Cache hits: acmd and stock ibacm beside a bare epoll echo server.

Client and server share one core, so the rate is that of their work and not of waking another core. The three
take turns in short rounds, and each ratio is the median over the rounds, which cancels slow changes of load.
"""

import argparse
import os
import statistics
import sys

from measure import load
from harness import BUILD, Lab

TARGET = 0.9


def pin(pid: int, core: int) -> None:
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), {core})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--milliseconds", type=int, default=60, help="of each server's turn")
    arguments = parser.parse_args()
    core = max(os.sched_getaffinity(0))

    with Lab(hosts=11) as lab:
        ours, stock, echo, *peers = lab.hosts
        for peer in peers:
            peer.start_acmd()
        echoing = echo.spawn(BUILD / "bin/bench_echo", "/run/ibacm-unix.sock")
        echoing.wait_for_log("ready")
        for server in (echoing, stock.start_stock(), ours.start_acmd()):
            pin(server.pid, core)
        servers = {"echo": echo, "ibacm": stock, "acmd": ours}

        print(f"Cache hits a second, for {len(peers)} destinations, client and server on one core")
        print(f"{'by':<5}{'connections':>12}{'echo':>10}{'ibacm':>10}{'acmd':>10}{'ibacm/echo':>12}{'acmd/echo':>11}"
              f"  target {TARGET}")
        all_met = True
        for kind, destinations in (("name", [peer.name for peer in peers]), ("gid", [peer.gid for peer in peers])):

            def rate(name: str, *words: object) -> float:
                host = servers[name]
                return float(load(host, "--by", kind, "--source", host, *words, *destinations, core=core)["rate"])

            for name in servers:
                rate(name)
            for connections in (1, 64):
                rates: dict[str, list[float]] = {name: [] for name in servers}
                for turn in range(arguments.rounds):
                    for name in ("ibacm", "echo", "acmd")[::1 if turn % 2 else -1]:
                        rates[name].append(
                            rate(name, "--connections", connections, "--milliseconds", arguments.milliseconds))
                ratios = {name: statistics.median(mine / bare for mine, bare in zip(rates[name], rates["echo"]))
                          for name in servers}
                met = ratios["acmd"] >= TARGET
                all_met &= met
                print(f"{kind:<5}{connections:>12}"
                      + "".join(f"{statistics.median(rates[name]):>10,.0f}" for name in servers)
                      + f"{ratios['ibacm']:>12.2f}{ratios['acmd']:>11.2f}  {'met' if met else 'MISSED'}", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
