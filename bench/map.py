"""The fabric map beside stock ibacm: a job's start, one host, the web server, size, a hang, QoS, a crowd.

The publisher runs on the SM's host. The daemons have no option, and start anew for each round.
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from measure import Targets, memory, pin
from harness import BUILD, Host, Lab, Port, sa
from harness.fabric_map import FabricMap
from harness.topology import fat_tree
from harness.web import Nginx
from kernel_job import ask_together, start_for_kernel
from sa_cost import Cost, measured, resolve_together, start_all

QOS = "qos-ulps\ndefault : 0\nany, service-id 0x1060064-0x10600c7 : 2\nend-qos-ulps\n"
HOSTS_OF_LEAF = 20

Starter = Callable[[Sequence[Host], dict[str, object] | None], None]


@contextlib.contextmanager
def churn(lab: Lab) -> Iterator[None]:
    """A host outside the job goes as the work begins, and comes and goes every 5 s. A trunk goes with its return."""
    done, host = threading.Event(), lab.hosts[-2]

    def run() -> None:
        for turn in itertools.count():
            lab.unplug(host)
            done.wait(5)
            lab.replug(host)
            lab.command("trunk", "replug" if turn % 2 else "unplug", "leaf2", HOSTS_OF_LEAF + 2)
            if done.wait(5):
                break
        lab.command("trunk", "replug", "leaf2", HOSTS_OF_LEAF + 2)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def cost_of(name: str, fabric_map: FabricMap, hosts: Sequence[Host], start: Starter, work: Callable[[], float],
            rounds: int, stock: dict[str, object] | None = None) -> Cost:
    """Of acmd, or of ibacm with the options `stock`."""
    costs = []
    for _ in range(rounds):
        for host in hosts:
            host.write_config(stock or {})
        start(hosts, {} if stock is None else None)
        fabric_map.wait_seen(time.time() + 2, ("whole",))
        costs.append(measured(fabric_map.host.lab, fabric_map.host, work))
    for host in hosts:
        assert host.daemon
        host.daemon.kill()
    cost = Cost.median(costs)
    cost.show(name)
    return cost


def one_host(fabric_map: FabricMap, host: Host, ports: Sequence[Port], targets: Targets) -> None:
    print(f"One host to {len(ports):,} destinations, 64 at a time")
    work = functools.partial(resolve_together, [host], ports, 64)
    stock = cost_of("ibacm", fabric_map, [host], start_all, work, 3, {})
    ratio = stock.seconds / cost_of("acmd", fabric_map, [host], start_all, work, 3).seconds
    targets.check("one host: speed beside ibacm", f"{ratio:.1f} times", "at least 12", ratio >= 12)


def job(fabric_map: FabricMap, hosts: Sequence[Host], ports: Sequence[Port], targets: Targets) -> None:
    print(f"{len(hosts)} hosts all-to-all through the kernel, all at once, under churn")

    def work(may_refuse: bool = False) -> float:
        return ask_together(hosts, ports, 64, churn(fabric_map.host.lab), may_refuse)

    def start_knowing_publisher(daemons: Sequence[Host], options: dict[str, object] | None) -> None:
        """ARP is left out, as for the peers: the lab would copy each broadcast 400 times on the job's two cores."""
        start_for_kernel(daemons, options)
        for host in daemons:
            host.run("bash", "-c", f": </dev/tcp/{fabric_map.host.ipv4}/9126")

    lenient = functools.partial(work, may_refuse=True)  # Under churn ibacm refuses some requests.
    stock = cost_of("ibacm", fabric_map, hosts, start_for_kernel, lenient, 1, {})
    deep = cost_of("depth 64", fabric_map, hosts, start_for_kernel, lenient, 1, {"sa_depth": 64})
    ours = cost_of("acmd", fabric_map, hosts, start_knowing_publisher, work, 3)
    targets.check("a job: path requests", f"{ours.requests:.0f}", f"at most {len(hosts)}", ours.requests <= len(hosts))
    for name, other, least in (("ibacm", stock, 10), ("ibacm at sa_depth 64", deep, 4)):
        ratio = other.seconds / ours.seconds
        targets.check(f"a job: speed beside {name}", f"{ratio:.1f} times", f"at least {least}", ratio >= least)


def heads(fabric_map: FabricMap, host: Host, targets: Targets, seconds: int = 3) -> None:
    assert fabric_map.publisher
    cores = sorted(os.sched_getaffinity(0))
    for pid in (fabric_map.publisher.pid, *fabric_map.publisher.children()):
        pin(pid, cores[0])
    rate = int(host.run("taskset", "-c", cores[-1], BUILD / "bin/bench_map", "heads", seconds).stdout) / seconds
    targets.check("one publisher on one core: heads a second", f"{rate:,.0f}", "at least 20,000", rate >= 20_000)


def crowd(hosts: int, targets: Targets) -> None:
    run = json.loads(subprocess.check_output([BUILD / "bin/bench_map", "crowd", str(hosts)]))
    print(f"Simulated: {hosts:,} hosts fetch {run['bytes'] / 1e6:.2f} MB each, and ask for 100 peers. "
          f"{run['wrong']} answers were wrong.")
    share = run["requests"] / run["questions"]
    targets.check("until all have their paths", f"{run['seconds']:.2f} s", "at most 5",
                  run["seconds"] <= 5 and run["wrong"] == 0)
    targets.check("questions that reach the SA", f"{share:.2%}", "at most 1%", share <= 0.01)


def hang(host: Host, dest: Port, server: Nginx, options: dict[str, object], targets: Targets) -> None:
    """What a stopped web server adds to a daemon's first question, also with a spinning program on each core."""
    def first_questions(chosen: dict[str, object]) -> list[float]:
        times = []
        for _ in range(3):
            start_all([host], chosen)
            time.sleep(2.1)  # No question waits for the map so soon after the start.
            times.append(resolve_together([host], [dest], 1))
        return times

    server.process.signal(signal.SIGSTOP)
    for name, cores in (("idle", set[int]()), ("busy", os.sched_getaffinity(0))):
        spinners = [host.spawn("taskset", "-c", core, "sh", "-c", "while :; do :; done") for core in cores]
        added = max(first_questions(options)) - statistics.median(first_questions({"fabric_map": "none"}))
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
        if "log_level" in options:
            host.daemon.wait_for_log("fetched version")
        return sum(memory(pid, "Anonymous") for pid in (host.daemon.pid, *host.daemon.children()))

    server = Nginx(host.lab.hosts[-3], folder)
    added = -footprint({"fabric_map": "none"})
    added += footprint({"fabric_map": server.url, "fabric_map_http": "yes", "log_level": 1})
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
    parser.add_argument("--hosts", type=int, default=2000, help="a multiple of 100 (default: 2000)")
    hosts = parser.parse_args().hosts
    targets = Targets()

    topology = fat_tree(1, hosts // HOSTS_OF_LEAF, HOSTS_OF_LEAF, 4,
                        rate=lambda *ends: "1xEDR" if ends == ("leaf1", "spine0") else "4xEDR")
    with Lab(topology=topology, sm_host=f"node{hosts}") as lab:
        ports = [each[0] for each in lab.ports().values()]
        fabric_map = FabricMap(lab.hosts[-1])
        fabric_map.serve()
        one_host(fabric_map, lab.hosts[0], ports, targets)
        job(fabric_map, lab.hosts[:hosts // 5], ports[:hosts // 5], targets)
        heads(fabric_map, lab.hosts[0], targets)
    with Lab(hosts=8) as lab:
        fabric_map = FabricMap(lab.hosts[-1])
        fabric_map.publish()
        size(fabric_map, lab.hosts[0], lab.hosts[1].port, targets)
        server = Nginx(fabric_map.host, fabric_map.folder)
        hang(lab.hosts[0], lab.hosts[1].port, server, {"fabric_map": server.url, "fabric_map_http": "yes"}, targets)

    plain, under_qos = service_ids(None), service_ids(QOS)
    targets.check("200 service IDs each under QoS: path requests", str(under_qos), f"at most {plain}, as without",
                  under_qos <= plain)

    crowd(20 * hosts, targets)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
