"""The fabric map's publisher: what a map costs OpenSM, and how much of it is there while hosts come and go.

Under churn one trunk is slow, a host reboots every 10 s, and a trunk flaps every minute.
"""

import argparse
import json
import random
import subprocess
import sys
import threading
import time

from measure import Targets
from harness import BUILD, Lab
from harness.fabric_map import FabricMap
from harness.topology import fat_tree
from sa_cost import sm_seconds

SIMULATION = BUILD / "bin/bench_map_publisher"
TENANTS = 100


def one_slow_trunk(lower: str, upper: str) -> str:
    return "1xEDR" if (lower, upper) == ("leaf1", "spine0") else "4xEDR"


def first_reading(lab: Lab, most: float, targets: Targets) -> FabricMap:
    fabric_map, before = FabricMap(lab.hosts[0]), sm_seconds(lab)
    publisher = fabric_map.start(share=25)
    publisher.wait_for(lambda: "whole" in publisher.log(), "a whole map", 120)
    spent = sm_seconds(lab) - before
    targets.check(f"OpenSM's CPU for a whole map of {len(lab.hosts):,}", f"{spent:.3f} s", f"at most {most}",
                  spent <= most)
    checked = fabric_map.host.run("acmd-map", "check", fabric_map.folder, "--samples=2000", check=False)
    targets.check("and its paths", checked.stdout.split(" paths")[0].splitlines()[-1], "none differs",
                  checked.returncode == 0)
    return fabric_map


def churn(fabric_map: FabricMap, seconds: int, targets: Targets) -> None:
    """Five times a second it reads the head as a host would. A port that the map lacks takes its pairs with it."""
    lab, chance = fabric_map.host.lab, random.Random(1)
    live, shares, done = [len(lab.hosts)], [], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            (head,) = fabric_map.json("status")
            sources, fresh = head["rows_wanted"], head["state"] in ("whole", "filling")
            shares.append(fresh * head["rows"] / sources * min(1.0, sources / live[0]) ** 2)

    watcher, start = threading.Thread(target=watch), time.monotonic()
    watcher.start()
    try:
        for second in range(0, seconds, 5):
            time.sleep(max(0.0, start + second - time.monotonic()))
            if second % 10 == 0:
                host = chance.choice(lab.hosts[1:])
                live[0] -= 1
                lab.unplug(host)
            else:
                lab.replug(host)
                live[0] += 1
            if second % 30 == 5:
                lab.command("trunk", "unplug" if second % 60 == 5 else "replug", "leaf7", 23)
    finally:
        done.set()
        watcher.join()
    share = sum(shares) / len(shares)
    targets.check(f"pairs of {len(lab.hosts):,} that it answers under churn", f"{share:.3%}", "at least 99.9%",
                  share >= 0.999)


def tenants(fabric_map: FabricMap, targets: Targets) -> None:
    lab = fabric_map.host.lab
    guids = [ports[0].guid for ports in lab.ports().values()][1:]
    members = (", ".join(f"{guid:#x}={'limited' if index % 3 else 'full'}"
                         for index, guid in enumerate(guids[tenant::TENANTS])) for tenant in range(TENANTS))
    log = lab.folder / "sm/opensm.log"
    before = log.read_bytes().count(b" ERR ")
    lab.set_partitions("Default=0x7fff, ipoib : ALL=full;\n"
                       + "".join(f"T{tenant}={0x100 + tenant:#x} : {each};\n" for tenant, each in enumerate(members)))
    fabric_map.wait_whole()
    time.sleep(5)
    mapped, errors = len(fabric_map.json("status")) - 1, log.read_bytes().count(b" ERR ") - before
    targets.check(f"errors in OpenSM's log, with {mapped} tenants mapped", str(errors), "none",
                  mapped == TENANTS and errors == 0)


def longest_request(fabric_map: FabricMap, targets: Targets) -> None:
    """One request of each kind that a new publisher sends, and then one that follows a sweep, is sent again alone."""
    lab, host = fabric_map.host.lab, fabric_map.host
    assert fabric_map.publisher
    fabric_map.publisher.stop()
    with lab.capture() as capture:
        fabric_map.publish(timeout=120)
        lab.unplug(lab.hosts[9])
        fabric_map.wait_whole()
        fabric_map.publisher.stop()
        # Filters differ only in their values, and tables of one switch only in its LID.
        kinds = {(mad.attribute, mad.mask, mad.data[2:] if mad.mask >> 15 else b""): mad
                 for mad in (packet.mad for packet in capture.packets("to-sa")) if mad.method == 0x12}

    def cost(kind: tuple[int, int, bytes]) -> float:
        before = sm_seconds(lab)
        lab.ask_sa(host, kinds[kind])
        return sm_seconds(lab) - before

    longest = max(sorted(cost(kind) for _ in range(3))[1] for kind in kinds)
    targets.check(f"OpenSM's CPU for its longest request, at {len(lab.hosts):,}", f"{longest * 1e3:.1f} ms",
                  "at most 20", longest <= 0.02)


def judge_simulation(output: str, targets: Targets) -> None:
    run = json.loads(output)
    print(f"Simulated, {run['hosts']:,} hosts on three levels, with a base of {run['base_bytes'] / 1e6:.2f} MB. "
          f"{run['wrong']} of {run['pairs']:,} answers under churn were out of date.")
    targets.check("until the map is whole", f"{run['until_whole']:.0f} s", "at most 60", run["until_whole"] <= 60)
    targets.check("pairs that it answers under churn", f"{run['answered']:.2%}", "at least 99%",
                  run["answered"] >= 0.99)
    targets.check("its share of the SA's time at rest", f"{run['at_rest']:.1%}", "at most 2%", run["at_rest"] <= 0.02)
    targets.check("and under churn", f"{run['under_churn']:.1%}", "at most 20%", run["under_churn"] <= 0.2)
    targets.check("a busy host's download for each reboot", f"{run['reboot_bytes']:,} bytes", "at most 4,000",
                  run["reboot_bytes"] <= 4000)


def main() -> int:
    parts = ("2000", "8000", "simulation")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run this part; may be repeated")
    chosen, targets = parser.parse_args().only or parts, Targets()

    # It counts simulated time, so it can run beside the rest.
    words = [SIMULATION, "churn", "40"] if "simulation" in chosen else ["true"]
    with subprocess.Popen([str(word) for word in words], stdout=subprocess.PIPE, text=True) as simulation:
        if "2000" in chosen:
            with Lab(topology=fat_tree(1, 100, 20, 10, rate=one_slow_trunk)) as lab:
                fabric_map = first_reading(lab, 0.1, targets)
                churn(fabric_map, 60, targets)
                tenants(fabric_map, targets)
        if "8000" in chosen:
            with Lab(topology=fat_tree(20, 20, 20, 10, 10, rate=one_slow_trunk)) as lab:
                longest_request(first_reading(lab, 1, targets), targets)
        if "simulation" in chosen:
            judge_simulation(simulation.communicate()[0], targets)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
