"""The daemon follows its adapters, and says what it lacks to use them."""

import pytest
from acmctl import ACMCTL, ctl, ctl_json
from daemon_tools import descriptors, spawn_through
from harness import Topology, sa, wait_until


def test_it_waits_for_its_first_device(lab):
    near, far = lab.hosts[:2]
    far.start_acmd()
    lab.device("remove", near)
    near.start_acmd(joined=False).wait_for_log("no RDMA device yet")
    with near.client() as client:
        assert client.resolve(far.name).status != 0
        lab.device("add", near)
        near.wait_joined()
        assert client.resolve(far.name).path == lab.sa_path(near, far)


@pytest.mark.parametrize("fault", ["remove", "fail"])
def test_a_device_goes_and_returns_and_leaves_nothing_open(lab, fault):
    near, far = lab.start_acmd("node1", "node2")
    assert near.resolve(far.name).path == lab.sa_path(near, far)
    before = descriptors(near.daemon.pid)
    for times in (1, 2, 3):
        lab.device(fault, near)
        wait_until(lambda: near.daemon.log().count("the device has gone") == times)
        assert near.resolve(far.name).status != 0
        lab.device("add", near)
        near.wait_joined()
        assert near.resolve(far.name).path == lab.sa_path(near, far)
    wait_until(lambda: descriptors(near.daemon.pid) <= before)


def test_one_device_goes_and_the_other_serves_on(make_lab):
    lab = make_lab(topology=Topology().add("a").add("a", device="mlx5_1").add("b"))
    near, far = lab.start_acmd()
    second = near.ports[1]
    lab.device("remove", "a:mlx5_0")
    near.daemon.wait_for_log("the device has gone")
    assert near.resolve(sa.Path(sgid=second.gid, dgid=far.gid, reversible=1)).path == lab.sa_path(second, far)


def test_a_hung_adapter_stalls_no_other_and_is_named(make_lab):
    lab = make_lab(topology=Topology().add("a").add("a", device="mlx5_1").add("b").add("b", device="mlx5_1"))
    near, far = lab.host("a"), lab.host("b")
    near.start_acmd()
    near.wait_joined(2)
    for host in lab.hosts:
        lab.device("hang", f"{host}:mlx5_0")
    check = near.spawn(ACMCTL, "check", "--rails", 2)
    lab.move_lid(*near.ports)
    far.start_acmd()
    for host, other in ((near, far), (far, near)):
        sound, to = host.ports[1], other.ports[1]
        assert host.resolve(sa.Path(sgid=sound.gid, dgid=to.gid, reversible=1)).path == lab.sa_path(sound, to)

    near.daemon.wait_for_log("adapter mlx5_0 hangs")
    assert "error: adapter mlx5_0 hangs" in ctl(near, "status")
    assert check.wait() == 2 and "only 1 of 2 rails are fit: adapter mlx5_0 hangs" in check.log()

    for host in lab.hosts:
        lab.device("resume", f"{host}:mlx5_0")
    near.daemon.wait_for_log("adapter mlx5_0 answers again")
    far.wait_joined(2)
    assert near.resolve(sa.Path(sgid=near.gid, dgid=far.gid, reversible=1)).path == lab.sa_path(near, far)
    assert ctl_json(near, "status")["findings"] == []


def test_an_ethernet_port_only_takes_up_a_number(make_lab):
    lab = make_lab(topology=Topology().add("a", None, "4xQDR").add("b"))
    lab.make_ethernet("a:1")
    mixed, other = lab.start_acmd()
    assert other.resolve("a-2").path == other.resolve("a").path == lab.sa_path(other, mixed)


def test_a_virtual_function_reaches_the_sa(lab):
    lab.require_grh("node1")
    near, far = lab.start_acmd("node1", "node2")
    assert near.resolve(far.name).path.replace(hop_limit=0) == lab.sa_path(near, far)


def test_an_overlong_datagram_does_not_stop_an_endpoint(lab):
    near, far = lab.start_acmd("node1", "node2", options={"timeout": 100})
    lab.inject("node3", far.port, bytes(1024))
    far.daemon.wait_for_log("restarting the queue pair")
    assert far.resolve(near.name).path == lab.sa_path(far, near)
    third, = lab.start_acmd("node3")
    assert third.resolve(far.name).path == lab.sa_path(third, far)


@pytest.mark.parametrize("wrapper, cure", [
    (["setpriv", "--bounding-set=-net_raw"], "CAP_NET_RAW"),
    (["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"], "ulimit -l"),
])
def test_without_a_queue_pair_it_names_the_cure_and_still_asks_the_sa(lab, wrapper, cure):
    near, far = lab.hosts[:2]
    daemon = spawn_through(near, *wrapper, "acmd", "-P")
    daemon.wait_for_log(cure)
    daemon.wait_for_log("ready for clients")
    assert near.resolve(sa.Path(dgid=far.gid, reversible=1)).path == lab.sa_path(near, far)
