"""What kport cannot show: a kernel with no RDMA modules, an Ethernet device, and a driver that is not ours."""

import json
import re
from pathlib import Path

import pytest
from harness import BUILD
from rig import Guest, wait_until
from rig.parts import BUSYBOX, SOFT_ROCE_MODULES

GUEST_TESTS = [f"{suite}.{name}" for source in sorted(Path(__file__).parent.glob("*_test.cpp"))
               for suite, name in re.findall(r"^TEST_F\((\w+),\s+(\w+)\)", source.read_text(), re.MULTILINE)]
ADD_DEVICE = "rdma link add rxe0 type rxe netdev d0"


def start_acmd(guest):
    guest.sh("printf 'log_file stderr\\nlog_level 1\\n' >/run/options")
    daemon = guest.spawn("acmd", "-P", "-O", "/run/options")
    wait_until(lambda: not daemon.running() or guest.run("acmctl", "status", check=False).returncode == 0, "acmd")
    return daemon


def last_words(daemon):
    assert daemon.stop() == 0, daemon.log()
    return daemon.log()


@pytest.fixture(scope="module")
def booted(boot):
    return boot(Guest)


@pytest.fixture(scope="module")
def daemon_older_than_the_modules(booted):
    """Its log, and its status and /run once an InfiniBand adapter has come."""
    booted.sh("[ ! -e /dev/infiniband ]; ip link set lo up")
    daemon = start_acmd(booted)
    daemon.wait_for_log("no RDMA device yet")
    booted.load(SOFT_ROCE_MODULES)
    # The address is the GID under which a virtual function reaches the SA.
    booted.sh("ip link add d0 type dummy; ip link set d0 multicast on up; ip address add fe80::200:0:0:2/64 dev d0")
    booted.sh(ADD_DEVICE)
    daemon.wait_for_log("passing over device rxe0")
    booted.sh("rdma link delete rxe0")

    def status():
        return json.loads(booted.run("acmctl", "status", "--json").stdout)

    booted.run(BUSYBOX, "insmod", booted.kernel.kport, "adapters=1")
    wait_until(lambda: status()["ports"], "the adapter")
    seen = {"status": status(), "run": booted.sh("ls /run").split(), "log": last_words(daemon)}
    booted.run(BUSYBOX, "rmmod", "kport")
    return seen


@pytest.fixture(scope="module")
def guest(booted, daemon_older_than_the_modules):
    """With the RDMA modules, and no device."""
    return booted


@pytest.fixture(scope="module")
def guest_test_output(guest):
    return guest.run(BUILD / "tests/guest_test", "--gtest_color=no", check=False, limit=300).log()


def test_a_kernel_without_netlink_rdma_is_named_once(daemon_older_than_the_modules):
    lines = [line for line in daemon_older_than_the_modules["log"].splitlines() if "no NETLINK_RDMA" in line]
    assert len(lines) == 2 and "not serving the kernel" in lines[0] and "through the kernel" in lines[1]


def test_a_kernel_that_loads_its_modules_later_is_served(daemon_older_than_the_modules):
    status = daemon_older_than_the_modules["status"]
    assert status["kernel"] and status["librdmacm"]["reason"].startswith("the kernel can ask")
    assert "ibacm.sock" not in daemon_older_than_the_modules["run"]


def test_the_daemon_follows_an_ethernet_device_and_does_not_hold_it(guest):
    guest.sh(ADD_DEVICE)
    daemon = start_acmd(guest)
    for round_number in (1, 2):
        daemon.wait_for_log("passing over device rxe0", round_number)
        assert "infiniband" not in guest.sh(f"ls -l /proc/{daemon.pid}/fd")
        guest.sh("rdma link delete rxe0")
        daemon.wait_for_log("device rxe0 is gone", round_number)
        if round_number == 1:
            guest.sh(ADD_DEVICE)
    assert not re.search("error|warning|not serving the kernel", last_words(daemon))


@pytest.mark.parametrize("name", GUEST_TESTS)
def test_in_the_guest(guest_test_output, name):
    assert f"[       OK ] {name} (" in guest_test_output, guest_test_output
