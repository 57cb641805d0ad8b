"""1,000 members in 100 groups, through acmd and each asking OpenSM itself; a local answer beside a cache hit."""

import json
import sys
from dataclasses import dataclass
from statistics import median

from measure import Targets
from harness import BUILD, Host, Lab, wait_until

MEMBERS, GROUPS, ROUND_TRIPS, RUNS = 1000, 100, 50_000, 5
PROGRAM = BUILD / "bin/bench_mcast"


@dataclass(frozen=True)
class Run:
    join_ms: float
    leave_ms: float
    sa_joins: int
    sa_leaves: int
    refused: int


def join_and_leave(lab: Lab, host: Host, mode: str, *arguments: object) -> Run:
    lab.reset_stats()
    output = host.run(PROGRAM, mode, MEMBERS, GROUPS, *arguments, timeout=300).stdout
    join, leave = map(json.loads, output.splitlines())
    wait_until(lambda: not any(group.mgid.startswith("ff15::") for group in host.port.groups), "the leaves")
    stats = lab.stats()
    return Run(join["seconds"] * 1000, leave["seconds"] * 1000, stats.sa("MCMemberRecord", "Set"),
               stats.sa("MCMemberRecord", "Delete"), join["refused"] + leave["refused"])


def show(label: str, runs: list[Run]) -> None:
    print(f"{label:<22}{median(run.join_ms for run in runs):>9.1f}{median(run.leave_ms for run in runs):>10.1f}"
          f"{max(run.sa_joins for run in runs):>10}{max(run.sa_leaves for run in runs):>11}"
          f"{max(run.refused for run in runs):>9}")


def main() -> int:
    with Lab(2) as lab:
        host, other = lab.start_acmd()
        port = host.port
        shared = [join_and_leave(lab, host, "shared") for _ in range(RUNS)]
        direct = [join_and_leave(lab, host, "direct", port.device, port.gid, port.sm_lid) for _ in range(RUNS)]
        trips = [json.loads(host.run(PROGRAM, "round-trips", ROUND_TRIPS, other, timeout=300).stdout)
                 for _ in range(RUNS)]

    print(f"{MEMBERS} members in {GROUPS} groups; median times and largest counts of {RUNS} runs")
    print(f"{'':<22}{'join ms':>9}{'leave ms':>10}{'SA joins':>10}{'SA leaves':>11}{'refused':>9}")
    show("through acmd", shared)
    show("each asks the SA", direct)
    local, hit = (median(trip[key] for trip in trips) for key in ("local_us", "hit_us"))
    print(f"\nround trip: local answer {local:.1f} us, cache hit {hit:.1f} us")
    targets = Targets()
    targets.check("SA joins and leaves, in the worst run", str(max(run.sa_joins + run.sa_leaves for run in shared)),
                  "one of each for a group",
                  all((run.sa_joins, run.sa_leaves, run.refused) == (GROUPS, GROUPS, 0) for run in shared))
    targets.check("a local answer beside a cache hit", f"{local / hit:.2f} times", "at most 2", local <= 2 * hit)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
