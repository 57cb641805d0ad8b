"""Sixteen daemons, four of them stock, under client churn, 10% loss, unplugged hosts and SM failovers.

Each cycle is a storm and then a calm, in which the loss stops and every path is compared with the SA's.
"""

import argparse
import random
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from measure import Targets, memory
from daemon_tools import descriptors
from harness import Host, Lab, acm, peer, sa, wait_until

HOSTS, STOCK = 16, 4
STORM_SECONDS = 25
# A request can wait for three tries at a peer and three at the SA, behind others.
ANSWER_SECONDS = 90


@dataclass
class Tally:
    """Outcomes, by who was asked and about whom."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, pair: str, outcome: str) -> None:
        with self.lock:
            self.counts[pair, outcome] += 1

    def of_acmd(self, outcome: str) -> int:
        return self.counts["acmd about acmd", outcome] + self.counts["acmd about stock", outcome]


class Soak:
    def __init__(self, lab: Lab, seed: int) -> None:
        self.lab = lab
        self.chance = random.Random(seed)
        self.ours, self.stock = lab.hosts[STOCK:], lab.hosts[:STOCK]
        self.gids = {host: host.gid for host in lab.hosts}
        self.tally = Tally()
        self.faults: Counter[str] = Counter()
        self.settling: list[float] = []

    def pair(self, asker: Host, dest: Host) -> str:
        return " about ".join("stock" if host in self.stock else "acmd" for host in (asker, dest))

    def questions(self, asker: Host, dest: Host) -> list[bytes]:
        return [acm.resolve_request(dest.name, asker.name), acm.resolve_request(dest.ipv4, asker.name),
                acm.resolve_request(sa.Path(dgid=self.gids[dest], reversible=1))]

    def churn(self, asker: Host, seed: float, end: float) -> None:
        """Short-lived clients, some of which vanish with a request open."""
        chance = random.Random(seed)
        while time.monotonic() < end:
            dest = chance.choice(self.lab.hosts)
            try:
                with asker.client(timeout=ANSWER_SECONDS if asker in self.ours else 10) as client:
                    for _ in range(chance.randint(1, 20)):
                        if time.monotonic() > end:
                            break
                        dest = chance.choice(self.lab.hosts)
                        reply = client.ask(chance.choice(self.questions(asker, dest)))
                        self.tally.add(self.pair(asker, dest), "resolved" if reply.path else "refused")
                    if asker in self.ours and chance.random() < 0.1:
                        client.send(acm.resolve_request(f"nobody{chance.randrange(4)}"))
            except (OSError, EOFError):
                self.tally.add(self.pair(asker, dest), "unanswered")
            time.sleep(chance.uniform(0, 0.05))

    def storm(self) -> None:
        lab, chance = self.lab, self.chance
        end = time.monotonic() + STORM_SECONDS
        lab.drop("all", percent=10, seed=chance.randrange(1 << 30))
        clients = [threading.Thread(target=self.churn, args=(host, chance.random(), end))
                   for host in self.ours * 3 + self.stock]
        for client in clients:
            client.start()
        while time.monotonic() < end - 3:
            victim = chance.choice(lab.hosts)
            lab.unplug(victim)
            time.sleep(chance.uniform(0, 2))
            if moved := chance.random() < 0.5:
                lab.move_lid(victim)
            lab.replug(victim)
            chance.choice(self.ours).run("acmctl", "cache", "flush", "--all")
            time.sleep(chance.uniform(0, 2))
            lab.sm("failover")
            self.faults.update({"unplugged hosts": 1, "moved LIDs": moved, "failovers": 1})
            time.sleep(chance.uniform(0, 3))
        for client in clients:
            client.join()

    def calm(self) -> None:
        lab = self.lab
        lab.heal()
        began = time.monotonic()
        wait_until(lambda: all(peer.group() in host.groups_heard() for host in self.ours), "the joins", ANSWER_SECONDS)
        self.settling.append(time.monotonic() - began)
        time.sleep(8)  # For requests that were lost to run out of tries, and failures to be forgotten.
        checks = [threading.Thread(target=self.check, args=(host,)) for host in self.ours]
        for check in checks:
            check.start()
        for check in checks:
            check.join()

    def check(self, asker: Host) -> None:
        with asker.client(timeout=ANSWER_SECONDS) as client:
            for dest in self.lab.hosts:
                truth = self.lab.sa_path(asker, dest)
                for question in self.questions(asker, dest):
                    path = client.ask(question).path
                    outcome = "settled: right" if path == truth else "settled: wrong" if path else "settled: refused"
                    self.tally.add(self.pair(asker, dest), outcome)

    def footprint(self) -> tuple[int, int]:
        """The most memory and descriptors that any acmd has."""
        pids = [host.daemon.pid for host in self.ours if host.daemon]
        time.sleep(0.2)  # For the clients' hang-ups.
        return max(memory(pid, "Anonymous") for pid in pids), max(map(descriptors, pids))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    with Lab(hosts=HOSTS) as lab:
        soak = Soak(lab, arguments.seed)
        for host in soak.stock:
            host.start_stock({"support_ips_in_addr_cfg": 1},
                             f"{host} mlx5_0 1 default\n{host.ipv4} mlx5_0 1 default\n")
        for host in soak.ours:
            host.start_acmd()
        footprints = []
        began = time.monotonic()
        while time.monotonic() < began + arguments.minutes * 60:
            soak.storm()
            soak.calm()
            footprints.append(soak.footprint())
            print(f"at {time.monotonic() - began:4.0f} s: {soak.tally.counts.total():,} requests, "
                  f"at most {footprints[-1][0] / 1e3:.0f} kB and {footprints[-1][1]} descriptors", flush=True)
        stock_deaths = sum(not (host.daemon and host.daemon.running()) for host in soak.stock)
        problems = lab.problems()

    counts = soak.tally.counts
    outcomes = ["resolved", "refused", "unanswered", "settled: right", "settled: refused", "settled: wrong"]
    print(", ".join(f"{count} {fault}" for fault, count in soak.faults.items()) + f"; {stock_deaths} stock daemons died")
    print(f"{'':<18}" + "".join(f"{outcome:>18}" for outcome in outcomes))
    for pair in sorted({pair for pair, _ in counts}):
        print(f"{pair:<18}" + "".join(f"{counts[pair, outcome]:>18,}" for outcome in outcomes))
    print("\n".join([f"All had rejoined at most {max(soak.settling):.1f} s after the loss stopped.", *problems]))

    targets = Targets()
    for what, count in [("crashes and misuses of the adapter", len(problems)),
                        ("unanswered requests", soak.tally.of_acmd("unanswered")),
                        ("wrong paths once settled", soak.tally.of_acmd("settled: wrong")),
                        ("failures once settled, but for stock peers", counts["acmd about acmd", "settled: refused"])]:
        targets.check(what, str(count), "none", count == 0)
    (early_memory, early_descriptors), (late_memory, late_descriptors) = footprints[len(footprints) // 4], footprints[-1]
    targets.check("memory, from a quarter of the run to its end", f"{(late_memory - early_memory) / 1e3:+.0f} kB",
                  "within 5%", late_memory <= early_memory * 1.05)
    targets.check("descriptors, likewise", f"{late_descriptors - early_descriptors:+}", "no more",
                  late_descriptors <= early_descriptors)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
