"""rdma-core's own test_rdmacm, which takes the first result of rdma_getaddrinfo, as many programs do."""

import gzip
import re

import pytest
from rig import parts

FABRIC = {"adapters": (1, 1)}


@pytest.fixture
def suite(fabric):
    """Runs it on a host, and gives each test's result."""
    package = parts.unpacked("python3-pyverbs")
    sources = package / "usr/share/doc/rdma-core/tests"

    def run(host):
        host.sh("mkdir -p /run/tests /dev/shm")
        for file in sources.glob("*.py*"):
            name, code = file.name.removesuffix(".gz"), file.read_bytes()
            if name == "test_rdmacm.py" or not name.startswith("test_"):
                host.write(f"/run/tests/{name}", gzip.decompress(code) if file.suffix == ".gz" else code)
        log = host.run("env", f"PYTHONPATH={package}/usr/lib/python3/dist-packages", "/usr/bin/python3",
                       "/run/tests/run_tests.py", "-v", "--dev", host.adapter.name, check=False, limit=0).stderr
        print(log)
        return dict(re.findall(r"^(test_\w+) .* \.\.\. (?s:.*?)\b(ok|FAIL|ERROR|skipped)\b", log, re.MULTILINE))

    return run


def test_it_passes_on_the_socket_as_with_no_daemon(fabric, suite):
    host = fabric.hosts[1]
    # An address that IPoIB lacks makes the daemon offer the socket.
    host.write_config(addresses=f"10.7.0.1 {host.adapter.name} 1 default\n")
    results = fabric.both_ways(lambda: suite(host), host)
    assert host.exists("/run/ibacm.sock")
    assert len(results) >= 10 and set(results.values()) == {"ok"}
