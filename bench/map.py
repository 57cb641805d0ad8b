"""The fabric map beside stock ibacm, against OpenSM: a job's start, one host, QoS, size, a hang.

Hosts fetch through nginx by plain HTTP, and their daemons start anew for each round. The publisher runs throughout.
"""

import argparse
import functools
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import Targets, memory
from harness import BUILD, Host, Lab, Port, sa
from harness.fabric_map import FabricMap
from harness.web import Nginx
from kernel_job import ask_together, start_for_kernel
from sa_cost import Cost, measured, resolve_together, sm_seconds, start_all

QOS = "qos-ulps\ndefault : 0\nany, service-id 0x1060064-0x10600c7 : 2\nend-qos-ulps\n"


def children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


Starter = Callable[[Sequence[Host], dict[str, object] | None], None]


def compare(title: str, fabric_map: FabricMap, options: dict[str, object], hosts: Sequence[Host], start: Starter,
            work: Callable[[], float], rounds: tuple[int, int]) -> tuple[float, float]:
    """Gives how many times as fast as stock we are, and our path requests, from so many rounds of each."""
    lab = fabric_map.host.lab
    stock, ours = [], []
    for _ in range(rounds[0]):
        start(hosts, None)
        time.sleep(1)
        stock.append(measured(lab, fabric_map.host, work))
    for _ in range(rounds[1]):
        start(hosts, options)
        fabric_map.wait_seen(time.time() + 2, ("whole",))
        ours.append(measured(lab, fabric_map.host, work))
    for host in hosts:
        assert host.daemon
        host.daemon.kill()
    costs = Cost.median(stock), Cost.median(ours)
    print(title)
    for cost, name in zip(costs, ("ibacm", "acmd")):
        cost.show(name)
    return costs[0].seconds / costs[1].seconds, costs[1].requests


def job(fabric_map: FabricMap, options: dict[str, object], hosts: Sequence[Host], ports: Sequence[Port],
        targets: Targets) -> None:
    """All-to-all, with all hosts starting at one moment."""
    title = f"{len(hosts)} hosts all-to-all"
    ratio, requests = compare(f"{title}, through the kernel", fabric_map, options, hosts, start_for_kernel,
                              functools.partial(ask_together, hosts, ports, 64), (1, 5))
    targets.check("a job: speed beside ibacm", f"{ratio:.1f} times", "at least 8", ratio >= 8)
    targets.check("a job: path requests", f"{requests:.0f}", f"at most {len(hosts)}", requests <= len(hosts))

    _, requests = compare(f"{title}, through the socket with one question each", fabric_map, options, hosts, start_all,
                          functools.partial(resolve_together, hosts, ports, 1), (1, 3))
    echoes = [host.spawn(BUILD / "bin/bench_echo", "/run/ibacm-unix.sock") for host in hosts]
    for echo in echoes:
        echo.wait_for_log("ready")
    print(f"  {'echo':<8}{statistics.median(resolve_together(hosts, ports, 1) for _ in range(3)):>9.3f} s")
    for echo in echoes:
        echo.kill()
    targets.check("that job: path requests", f"{requests:.0f}", f"at most {len(hosts)}", requests <= len(hosts))


def hang(host: Host, dest: Port, server: Nginx, options: dict[str, object], targets: Targets) -> None:
    """What a stopped web server adds to a daemon's first question, also with a spinning program on each core."""
    def first_questions(chosen: dict[str, object]) -> list[float]:
        times = []
        for _ in range(9):
            start_all([host], chosen)
            time.sleep(2.1)  # No question waits for the map so soon after the start.
            times.append(resolve_together([host], [dest], 1))
        return times

    server.process.signal(signal.SIGSTOP)
    for name, cores in (("idle", set[int]()), ("busy", os.sched_getaffinity(0))):
        spinners = [host.spawn("taskset", "-c", core, "sh", "-c", "while :; do :; done") for core in cores]
        added = max(first_questions(options)) - statistics.median(first_questions({}))
        for spinner in spinners:
            spinner.kill()
        targets.check(f"a server that hangs, with {name} cores: worst cost", f"{added * 1e3:.0f} ms", "at most 260",
                      added <= 0.26)
    server.process.signal(signal.SIGCONT)


def size(fabric_map: FabricMap, host: Host, dest: Port, targets: Targets) -> None:
    """A host with the map of 40,000 ports and its helper, beside the same host without."""
    folder = host.lab.folder / "large"

    def footprint(options: dict[str, object]) -> int:
        start_all([host], options)
        assert host.daemon
        time.sleep(2.1)
        subprocess.run([BUILD / "bin/bench_map", "pad", fabric_map.folder, folder, "40000"], check=True)
        host.resolve(sa.Path(dgid=dest.gid))
        if options:
            host.daemon.wait_for_log("fetched version")
        return sum(memory(pid, "Anonymous") for pid in (host.daemon.pid, *children(host.daemon.pid)))

    server = Nginx(host.lab.hosts[-2], folder)
    added = -footprint({}) + footprint({"fabric_map": server.url, "fabric_map_http": "yes", "log_level": 1})
    download = max(file.stat().st_size for file in folder.glob("ffff/*.map"))
    targets.check("40,000 ports with random GUIDs: download", f"{download / 1e6:.2f} MB", "at most 2", download <= 2e6)
    targets.check("and anonymous memory, with the helper's", f"{added / 1e6:.2f} MB", "at most 4", added <= 4e6)


def service_ids(qos: str | None) -> float:
    """Path requests for 200 service IDs to each of 7 destinations."""
    with Lab(hosts=8, qos=qos) as lab:
        host, fabric_map = lab.hosts[0], FabricMap(lab.hosts[-1])
        fabric_map.start(*(["--qos-policy", lab.folder / "sm/qos-policy.conf"] if qos else []))
        host.start_acmd({"fabric_map": fabric_map.folder})
        fabric_map.wait_seen(time.time() + 2, ("whole",))
        lab.reset_stats()
        with host.client() as client:
            for gid in [other.gid for other in lab.hosts[1:]]:
                for port in range(200):
                    assert client.resolve(sa.Path(dgid=gid, service_id=0x1060000 + port)).status == 0
        return lab.stats().sa("PathRecord", host=host.name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=2000, help="a fifth of them are the job (default: 2000)")
    hosts = parser.parse_args().hosts
    targets = Targets()

    with Lab(hosts=hosts) as lab:
        ports = [each[0] for each in lab.ports().values()]
        fabric_map = FabricMap(lab.hosts[-1])
        fabric_map.start(share=25)
        fabric_map.wait_whole()
        server = Nginx(fabric_map.host, fabric_map.folder)
        options: dict[str, object] = {"fabric_map": server.url, "fabric_map_http": "yes"}
        first = lab.hosts[:1]
        ratio, _ = compare(f"One host to {hosts:,} destinations, 64 at a time", fabric_map, options, first, start_all,
                           functools.partial(resolve_together, first, ports, 64), (3, 3))
        targets.check("one host: speed beside ibacm", f"{ratio:.1f} times", "at least 10", ratio >= 10)
        size(fabric_map, lab.hosts[hosts // 5], ports[0], targets)
        hang(lab.hosts[hosts // 5], ports[0], server, options, targets)
        job(fabric_map, options, lab.hosts[:hosts // 5], ports[:hosts // 5], targets)

    plain, under_qos = service_ids(None), service_ids(QOS)
    targets.check("200 service IDs each under QoS: path requests", str(under_qos), f"at most {plain}, as without",
                  under_qos <= plain)

    simulated = json.loads(subprocess.check_output([BUILD / "bin/bench_map", "job", str(5 * hosts), str(hosts)]))
    print(f"Simulated, with one web server of 1 GB/s and no time for a hit: {simulated['requests']:,} SA requests, "
          f"{simulated['wrong']} wrong answers")
    targets.check(f"simulated: all-to-all of {hosts:,} among {5 * hosts:,}", f"{simulated['seconds']:.2f} s",
                  "under 2", simulated["seconds"] < 2 and simulated["wrong"] == 0)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
