"""The daemon follows its adapters, and says what it lacks to use them."""

import pytest
from acmctl import ACMCTL, ctl, ctl_json
from daemon_tools import descriptors, spawn_through
from harness import Topology, clock, sa, wait_until
from harness.fabric_map import FabricMap
from rails import rails
from resolving import by_gid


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


def test_queue_pairs_are_replaced_and_the_daemon_stops_while_an_adapter_hangs(make_lab):
    lab = make_lab(topology=rails(a=["4xEDR"] * 2, b=["4xEDR"] * 2))
    near, far = lab.start_acmd()
    far.wait_joined(2)
    near.wait_joined(2)
    lab.device("hang", "a:mlx5_0")
    near.write_config({"recv_depth": 512})
    assert "Changed: recv_depth" in ctl(near, "reload")
    assert near.resolve("b-2", "a-2").path == lab.sa_path(near.ports[1], far.ports[1])
    # The MAD layer works on, and the query for a map that follows this miss closes its descriptor.
    assert near.resolve(by_gid(far)).path == lab.sa_path(near, far)
    near.daemon.wait_for_log("adapter mlx5_0 hangs")

    lab.device("resume", "a:mlx5_0")
    near.daemon.wait_for_log("adapter mlx5_0 answers again")
    ctl(far, "cache", "flush", "--all")
    assert far.resolve("a-1").path == lab.sa_path(far, near)
    lab.device("hang", "a:mlx5_0")
    assert near.daemon.stop() == 0


def test_the_publisher_goes_on_while_another_adapter_of_its_host_hangs(make_lab):
    lab = make_lab(topology=rails(a=["4xEDR"] * 2, b=["4xEDR"]), sm_host="a")
    fabric_map = FabricMap(lab.host("a"))
    fabric_map.serve()
    lab.device("hang", "a:mlx5_1")
    clock.sleep(1.1)  # Each round asks every port whether it has an SM.
    fabric_map.wait_whole()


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
