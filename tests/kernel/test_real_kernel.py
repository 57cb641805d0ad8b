"""Our own code on Debian's kernel. Soft-RoCE is Ethernet, so this checks the calls, not resolution."""

import os
import re
from pathlib import Path

import pytest
from guest import Guest, Unavailable

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ACMD_BUILD", CHECKOUT / "build/debug")).resolve()
GUEST_TESTS = [f"{suite}.{name}" for source in sorted(Path(__file__).parent.glob("*_test.cpp"))
               for suite, name in re.findall(r"^TEST_F\((\w+),\s+(\w+)\)", source.read_text(), re.MULTILINE)]


class Daemon:
    def __init__(self, guest):
        self.guest = guest
        guest.run(f"(echo log_file stderr; echo log_level 1) >/run/options; rm -f /run/status; : >/run/log; "
                  f"({BUILD}/bin/acmd -P -O /run/options && echo 0 >/run/status || echo $? >/run/status) >>/run/log 2>&1 &")
        self.wait("[ -S /run/ibacm-unix.sock ]")

    def wait(self, condition):
        self.guest.run(f"until {condition}; do [ ! -e /run/status ] || {{ cat /run/log; exit 1; }}; sleep 0.1; done")

    def wait_for_log(self, text, count=1):
        self.wait(f"[ $(grep -c '{text}' /run/log) -ge {count} ]")

    def stop(self):
        """Returns the log."""
        assert self.guest.run("kill $(cat /run/ibacm.pid); until [ -s /run/status ]; do sleep 0.1; done; cat /run/status") == "0\n"
        return self.guest.run("cat /run/log")


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    try:
        guest = Guest(CHECKOUT / "build/kernel", tmp_path_factory.mktemp("guest"))
    except Unavailable as reason:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))
    try:
        # The second address is the GID under which a virtual function reaches the SA.
        guest.run("ip link set lo up; ip link add d0 type dummy; ip link set d0 multicast on up;"
                  "ip address add fe80::200:0:0:2/64 dev d0")
        yield guest
    finally:
        guest.close()


@pytest.fixture(scope="module")
def log_of_a_daemon_older_than_the_modules(booted):
    booted.run("[ ! -e /dev/infiniband ]")
    daemon = Daemon(booted)
    daemon.wait_for_log("no RDMA device yet")
    booted.load_rdma_modules()
    booted.run("rdma link add rxe0 type rxe netdev d0")
    daemon.wait_for_log("passing over device rxe0")
    booted.run("rdma link delete rxe0")
    return daemon.stop()


@pytest.fixture(scope="module")
def guest(booted, log_of_a_daemon_older_than_the_modules):
    """With the RDMA modules, and no device."""
    return booted


@pytest.fixture(scope="module")
def guest_test_output(guest):
    return guest.attempt(f"{BUILD}/tests/guest_test --gtest_color=no")[1]


def test_a_kernel_without_netlink_rdma_costs_one_line(log_of_a_daemon_older_than_the_modules):
    lines = [line for line in log_of_a_daemon_older_than_the_modules.splitlines() if "kernel" in line]
    assert len(lines) == 1 and "no NETLINK_RDMA" in lines[0]


def test_the_daemon_follows_an_ethernet_device_and_does_not_hold_it(guest):
    guest.run("rdma link add rxe0 type rxe netdev d0")
    daemon = Daemon(guest)
    for round_number in (1, 2):
        daemon.wait_for_log("passing over device rxe0", round_number)
        assert "infiniband" not in guest.run("ls -l /proc/$(cat /run/ibacm.pid)/fd")
        guest.run("rdma link delete rxe0")
        daemon.wait_for_log("device rxe0 is gone", round_number)
        if round_number == 1:
            guest.run("rdma link add rxe0 type rxe netdev d0")
    assert not re.search("error|warning|not serving the kernel", daemon.stop())


def test_the_daemon_listens_to_the_kernels_group(guest):
    daemon = Daemon(guest)
    daemon.wait("awk '$2 == 20 && $4 == \"00000004\" { found = 1 } END { exit !found }' /proc/net/netlink")
    assert "kernel" not in daemon.stop()


@pytest.mark.parametrize("name", GUEST_TESTS)
def test_in_the_guest(guest_test_output, name):
    assert f"[       OK ] {name} (" in guest_test_output, guest_test_output
