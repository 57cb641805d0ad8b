"""Time and memory at two sizes of the path cache and two numbers of connections.

The lab has no room for 48,000 ports, so the paths come from a route file, which the daemon loads as it does
an SA's table. Each size has a daemon of its own, and they take turns, which cancels slow changes of load.
"""

import json
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from measure import Targets, load, load_command, memory
from daemon_tools import cpu_seconds, status_field
from harness import Host, Lab, Process, acm, sa
from made_up_ports import FIRST_GUID, add_ports, gid, start_with_paths
from resolving import route_file

# Growth counts as linear while the cost of each item rises by no more than this, as caches overflow.
LINEAR = 1.5
ROUNDS = 9


def slowest_hit(host: Host, going_on: Callable[[], bool]) -> float:
    """The longest that one of a stream of hits waited."""
    request = acm.resolve_request(sa.Path(dgid=gid(0)))
    slowest = 0.0
    with host.client() as client:
        while going_on():
            began = time.perf_counter()
            assert client.ask(request).status == acm.OK
            slowest = max(slowest, time.perf_counter() - began)
    return slowest


def hit_times(loads: dict[int, tuple[Host, tuple[object, ...]]]) -> tuple[dict[int, float], float]:
    """The seconds of a hit at each of two sizes, and the ratio of the second to the first."""
    rounds = [[1 / load(host, "--by", "gid", *words)["rate"] for host, words in loads.values()] for _ in range(ROUNDS)]
    return (dict(zip(loads, map(statistics.median, zip(*rounds)))),
            statistics.median(large / small for small, large in rounds))


@dataclass
class Size:
    memory: int
    start_cpu: float
    stall_loading: float
    stall_listing: float


def measure_stalls(lab: Lab, host: Host, daemon: Process) -> tuple[float, float]:
    loading, listing = [], []
    for _ in range(5):
        daemon.signal(signal.SIGHUP)
        end = time.monotonic() + 0.4
        loading.append(slowest_hit(host, lambda: time.monotonic() < end))
        with subprocess.Popen(host.argv("nice", "acmctl", "cache", "list"), env=lab.env, stdout=subprocess.DEVNULL) as lister:
            listing.append(slowest_hit(host, lambda: lister.poll() is None))
    return statistics.median(loading), statistics.median(listing)


def measure_paths(lab: Lab, counts: tuple[int, int]) -> tuple[dict[int, Size], dict[int, float], float]:
    add_ports(lab, max(counts))
    hosts = dict(zip(counts, lab.hosts))
    daemons = {count: start_with_paths(host, count) for count, host in hosts.items()}
    start_cpu = {count: cpu_seconds(daemon.pid) for count, daemon in daemons.items()}
    for count in counts:
        (lab.folder / f"{count}.gids").write_text("\n".join(map(gid, range(count))))
    hits, ratio = hit_times({count: (host, ("--file", lab.folder / f"{count}.gids", "--connections", 64, "--requests", 96_000))
                             for count, host in hosts.items()})
    sizes = {count: Size(memory(daemon.pid, "Anonymous"), start_cpu[count], *measure_stalls(lab, hosts[count], daemon))
             for count, daemon in daemons.items()}
    return sizes, hits, ratio


def memory_of_connections(host: Host, count: int) -> int:
    daemon = start_with_paths(host, 1)
    before = memory(daemon.pid, "Anonymous")
    command = load_command(host, "--by", "gid", "--connections", count, "--requests", 200_000, "--hold", gid(0))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as clients:
        assert clients.stdout and json.loads(clients.stdout.readline())["failures"] == 0
        return memory(daemon.pid, "Anonymous") - before


def measure_whole_route_file(host: Host, hosts: int) -> tuple[float, int]:
    """Seconds to load a file with every host's block, ours the last, and the daemon's peak memory."""
    assert host.daemon
    host.daemon.stop()
    port = host.port
    ports = [(FIRST_GUID + i, 100 + i) for i in range(hosts - 1)] + [(port.guid, port.lid)]
    block = "".join(f"{lid:#06x} : 0 : 4 : 7\n" for _, lid in ports)
    with (host.etc_dir / "ibacm_route.data").open("w") as file:
        file.writelines(route_file(each, []) + block for each in ports)
    began = time.monotonic()
    daemon = host.start_acmd()
    daemon.wait_for_log("preloading")
    return time.monotonic() - began, status_field(daemon.pid, "VmHWM") * 1024


def main() -> int:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Lab(hosts=2) as lab:
        host = lab.hosts[0]
        paths, path_hits, path_ratio = measure_paths(lab, (4_800, 48_000))
        hosts = dict(zip((1_000, 10_000), lab.hosts))
        added = {count: memory_of_connections(each, count) for count, each in hosts.items()}
        connection_hits, connection_ratio = hit_times(
            {count: (each, ("--connections", count, "--requests", 100_000, gid(0))) for count, each in hosts.items()})
        file_seconds, file_memory = measure_whole_route_file(host, 2000)

    print(f"{'paths':>11}{'memory MB':>11}{'start CPU ms':>14}{'hit us':>8}{'slowest hit ms: loading':>25}{'listing':>9}")
    for count, size in paths.items():
        print(f"{count:>11,}{size.memory / 1e6:>11.2f}{size.start_cpu * 1e3:>14.1f}{path_hits[count] * 1e6:>8.2f}"
              f"{size.stall_loading * 1e3:>25.1f}{size.stall_listing * 1e3:>9.1f}")
    print(f"{'connections':>11}{'added MB':>11}{'hit us':>22}")
    for count, hit in connection_hits.items():
        print(f"{count:>11,}{added[count] / 1e6:>11.2f}{hit * 1e6:>22.2f}")
    print(f"A route file of four million lines: {file_seconds:.2f} s from the daemon's start, "
          f"with at most {file_memory / 1e6:.1f} MB resident")

    targets = Targets()
    few, many = paths.values()
    each = (many.memory - few.memory) / (48_000 - 4_800)
    targets.check("memory for each further path", f"{each:.0f} bytes", "at most 256", each <= 256)
    for what, growth in [("paths: memory", many.memory / few.memory), ("paths: start CPU", many.start_cpu / few.start_cpu),
                         ("paths: a hit on each", 10 * path_ratio),
                         ("connections: memory", added[10_000] / added[1_000]),
                         ("connections: a hit on each", 10 * connection_ratio)]:
        targets.check(f"10 times the {what}", f"{growth:.1f} times", "linear", growth <= 10 * LINEAR)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
