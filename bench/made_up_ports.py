"""More destinations than the lab has room for. They answer probes, and their paths come from a route file."""

from harness import Host, Lab, Process, sa
from resolving import route_file

FIRST_GUID = 0x0300000000000000
FIRST_LID = 100


def gid(number: int) -> str:
    return sa.gid_text((0xFE80 << 112 | FIRST_GUID + number).to_bytes(16, "big"))


def lid(number: int) -> int:
    return FIRST_LID + number


def add_ports(lab: Lab, count: int) -> None:
    lab.set_phantoms({lid(number): gid(number) for number in range(count)})


def start_with_paths(host: Host, count: int, options: dict[str, object] | None = None) -> Process:
    """acmd, with paths to the first so many."""
    if host.daemon:
        host.daemon.stop()
    # The file is served once the SA has agreed with one of its paths, and no lease may end during a run.
    port, real = host.port, next(other.port for other in host.lab.hosts if other is not host)
    made_up = ((FIRST_GUID + number, lid(number)) for number in range(count))
    host.write_config(routes=route_file((port.guid, port.lid), [(real.guid, real.lid), *made_up]))
    daemon = host.start_acmd({"route_preload": "opensm_full_v1", "route_refresh": 60, **(options or {})})
    daemon.wait_for_log(r"preloading \d+ routes")
    assert host.resolve(sa.Path(dgid=real.gid)).path == host.lab.sa_path(port, real)
    assert host.resolve(sa.Path(dgid=gid(count - 1))).path
    return daemon
