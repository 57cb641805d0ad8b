"""The kernel's NVMe-oF, SRP, RDS and NFS, with no daemon and with acmd. The servers run no daemon."""

import itertools

import pytest
from rig import parts, wait_until
from rig.storage import Nfs, Nvme, Srp

FABRIC = {"adapters": (2, 1, 1)}
free_lids = itertools.count(20)


@pytest.fixture(scope="module")
def shared_nvme(shared_fabric):
    return Nvme(shared_fabric.hosts[0])


@pytest.fixture
def nvme(fabric, shared_nvme):
    assert shared_nvme.connect().succeeded  # IPoIB now has its own path, which is then not counted.
    shared_nvme.disconnect()
    yield shared_nvme
    shared_nvme.disconnect()


@pytest.fixture(scope="module")
def shared_nfs(shared_fabric):
    return Nfs(*shared_fabric.hosts)


@pytest.fixture
def nfs(fabric, shared_nfs):
    shared_nfs.serve()
    yield shared_nfs
    shared_nfs.unmount()


def test_all_queues_of_a_controller_share_one_request(nvme, requests_of):
    def use():
        assert nvme.connect().succeeded and nvme.keeps_data()
        nvme.disconnect()

    assert requests_of(nvme.initiator, use) == nvme.QUEUES
    nvme.start_acmd()
    assert [requests_of(nvme.initiator, use) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("daemon", [False, True])
def test_a_controller_connects_anew_after_a_failover_and_a_new_lid(fabric, nvme, daemon):
    if daemon:
        nvme.start_acmd()
    assert nvme.connect().succeeded
    fabric.sm.fail_over()
    nvme.reset()
    assert nvme.keeps_data()
    before = nvme.reconnections()
    fabric.sm.move_lid(nvme.target, next(free_lids))
    moved = nvme.host.uptime()
    wait_until(lambda: nvme.reconnections() > before, "the reconnection")
    assert nvme.host.uptime() - moved < 30 and nvme.keeps_data()


def test_a_known_target_is_reached_without_the_sm(fabric, nvme):
    nvme.start_acmd()
    assert nvme.connect().succeeded
    nvme.disconnect()
    fabric.sm.kill()
    assert nvme.connect().succeeded and nvme.keeps_data()
    nvme.disconnect()
    nvme.host.stop_acmd()
    assert not nvme.connect().succeeded


def test_srp_logs_in_from_the_cache(nvme, requests_of):
    srp = Srp(nvme)
    assert requests_of(nvme.initiator, srp.log_in_and_out) == 1
    nvme.start_acmd()
    assert [requests_of(nvme.initiator, srp.log_in_and_out) for _ in range(2)] == [1, 0]


def test_rds_connects_from_the_cache(nvme, requests_of):
    script = ("import socket; s = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET); s.settimeout(20);"
              f"s.bind(('{nvme.initiator.ipv4}', 0)); s.sendto(b'', ('{nvme.ADDRESS}', 0)); s.recv(1)")

    def ping():
        nvme.host.guest.load(parts.RDS_MODULES)
        nvme.host.run("/usr/bin/python3", "-S", "-c", script)
        nvme.host.run(parts.BUSYBOX, "rmmod", "rds_rdma")  # Nothing else ends the connection.

    assert requests_of(nvme.initiator, ping) == 1
    nvme.start_acmd()
    assert [requests_of(nvme.initiator, ping) for _ in range(2)] == [1, 0]


def test_a_target_that_has_left_is_given_up_at_once(fabric, nvme, requests_of):
    def connect():
        tried = nvme.connect()
        print(tried)
        assert not tried.succeeded and tried.seconds < 1  # With a path, the connection manager tries for 100 s.

    def cost():
        assert nvme.connect().succeeded
        nvme.disconnect()
        with nvme.target.without_cable():
            fabric.sm.wait_until_gone(nvme.target)
            return requests_of(nvme.initiator, connect)

    without = cost()
    nvme.start_acmd()
    assert cost() <= without


def test_nfs_mounts_from_the_cache(fabric, nfs, requests_of):
    def use():
        assert nfs.mount().succeeded and nfs.keeps_data()
        nfs.unmount()

    assert nfs.client.ping(nfs.ADDRESS)
    assert requests_of(nfs.client.adapter, use) >= 1
    nfs.client.start_acmd()
    assert [requests_of(nfs.client.adapter, use) for _ in range(2)] == [1, 0]


def test_nfs_follows_an_address_to_the_standby_server(fabric, nfs, requests_of):
    client, first, standby = fabric.hosts
    stalls = []

    def fail_over():
        with first.adapter.without_cable():
            died = client.uptime()
            fabric.sm.wait_until_gone(first.adapter)  # A real adapter tries a send for some seconds, and kport not.
            reader = client.spawn("ls", nfs.MOUNT)
            fabric.pass_time(2)
            nfs.float_to(standby)
            assert reader.wait() == 0
            stalls.append(client.uptime() - died)
        print(f"I/O stalled for {stalls[-1]:.1f} s")

    def cost():
        nfs.float_to(first)
        fabric.forget_neighbours()
        assert nfs.mount().succeeded and nfs.keeps_data()
        requests = requests_of(client.adapter, fail_over)
        assert nfs.keeps_data()
        nfs.unmount()
        return requests

    assert client.ping(standby.ipv4)
    without = cost()
    client.start_acmd()
    assert cost() <= without
    assert stalls[1] < stalls[0] + 10  # With a path to the dead server, it is 100 s more.
