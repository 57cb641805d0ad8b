"""The start of a large job: 64 connections resolve 2,000 destinations through a daemon that knows none.

Each round starts each daemon anew, on a host of its own, and they take turns to go first. Figures are medians.
"""

import argparse
import statistics
import sys
import time

from measure import Targets, load, memory
from daemon_tools import status_field
from harness import Lab
from resolving import settle

HOSTS = 2000
CONTENDERS: dict[str, dict[str, object]] = {"ibacm": {}, "ibacm, sa_depth 64": {"sa_depth": 64}, "acmd": {}}


def table_cost(lab: Lab, words: tuple[object, ...]) -> float:
    """Seconds from request to answer for each record of a table, as the daemon logs it."""
    host = lab.hosts[-1]
    daemon = host.start_acmd({"log_level": 1})
    load(host, *words)
    found = daemon.wait_for_log(r"a table of (\d+) paths in ([\d.]+) (ms|us)")
    daemon.stop()
    return float(found[2]) / (1e3 if found[3] == "ms" else 1e6) / int(found[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    seconds: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    requests: dict[str, list[int]] = {name: [] for name in CONTENDERS}

    with Lab(hosts=HOSTS) as lab:
        destinations = lab.folder / "destinations"
        destinations.write_text("\n".join(ports[0].gid for ports in lab.ports().values()))
        words = ("--by", "gid", "--connections", 64, "--file", destinations)
        turns = list(zip(CONTENDERS, lab.hosts[HOSTS // 2:]))
        for turn in range(rounds):
            for name, host in turns[::1 if turn % 2 else -1]:
                if host.daemon:
                    host.daemon.stop()
                lab.reset_stats()
                if name == "acmd":
                    ours = host.start_acmd()
                    settle(lab, [host])
                else:
                    host.start_stock(CONTENDERS[name])
                    lab.reset_stats()
                seconds[name].append(load(host, *words)["seconds"])
                requests[name].append(lab.stats().sa())

        private = memory(ours.pid, "Private_Clean", "Private_Dirty")
        anonymous = memory(ours.pid, "Anonymous")
        time.sleep(1.1)  # For the clients' hang-ups, and the end of the start's one query for a publisher.
        switches = status_field(ours.pid, "(?:non)?voluntary_ctxt_switches")
        time.sleep(10)
        wake_ups = status_field(ours.pid, "(?:non)?voluntary_ctxt_switches") - switches
        cost = statistics.median(table_cost(lab, words) for _ in range(5))

    took = {name: statistics.median(values) for name, values in seconds.items()}
    print(f"{HOSTS:,} cold destinations, 64 connections, against OpenSM; {rounds} rounds")
    print(f"{'':<20}{'median ms':>10}{'least':>8}{'most':>8}{'SA requests':>13}")
    for name, values in seconds.items():
        print(f"{name:<20}{took[name] * 1e3:>10.1f}{min(values) * 1e3:>8.1f}{max(values) * 1e3:>8.1f}"
              f"{max(requests[name]):>13,}")
    print(f"A table took {cost * 1e6:.1f} us a record. The lab hands it over in one piece, without RMPP's segments.")

    targets = Targets()
    targets.check("SA requests, in the worst round", str(max(requests["acmd"])), "at most 300", max(requests["acmd"]) <= 300)
    for name, factor in (("ibacm", 4), ("ibacm, sa_depth 64", 2)):
        ratio = took[name] / took["acmd"]
        targets.check(f"speed beside {name}", f"{ratio:.1f} times", f"at least {factor}", ratio >= factor)
    targets.check(f"private memory ({anonymous / 1e6:.2f} MB of it anonymous)", f"{private / 1e6:.2f} MB", "at most 4",
                  private <= 4e6)
    targets.check("wake-ups in 10 idle seconds", str(wake_ups), "none", wake_ups == 0)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
