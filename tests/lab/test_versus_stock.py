"""Where acmd differs from ibacm: each case, with stock ibacm and with acmd. The SA's answer is what no daemon gives."""

import signal

import pytest
from daemon_tools import ON_SOCKET
from jobs import Job
from resolving import BRISK, SHORT_LEASE, by_gid, outlive_lease

BOTH = pytest.mark.parametrize("stock", [True, False], ids=["ibacm", "acmd"])
QOS = "qos-ulps\ndefault : 0\nany, service-id 0x13f1234 : 5\nend-qos-ulps\n"


def start_one(lab, stock, options=None):
    one = lab.host("node1")
    if stock:
        one.start_stock(BRISK)
    else:
        one.start_acmd(options)
    return one


@BOTH
def test_a_lid_that_moves_with_no_sign(lab, stock):
    one, two = start_one(lab, stock, {"route_refresh": SHORT_LEASE}), lab.host("node2")
    before = one.resolve(by_gid(two)).path.dlid
    lab.move_lid(two)
    outlive_lease()
    assert lab.sa_path(one, two).dlid == two.lid != before
    assert one.resolve(by_gid(two)).path.dlid == (before if stock else two.lid)


@BOTH
def test_a_service_that_the_qos_policy_names(make_lab, stock):
    lab = make_lab(qos=QOS)
    one = start_one(lab, stock)
    assert one.resolve(by_gid(lab.host("node2"), service_id=0x13F1234)).path.sl == (0 if stock else 5)


@BOTH
def test_the_address_of_a_peer_without_a_daemon(lab, stock):
    one, two = start_one(lab, stock), lab.host("node2")
    two.up()
    assert one.resolve(two.ipv4).path == (None if stock else lab.sa_path(one, two))


@BOTH
def test_a_known_path_while_the_subnet_manager_is_dead(lab, stock):
    one, two = start_one(lab, stock, {"route_refresh": SHORT_LEASE}), lab.host("node2")
    path = lab.sa_path(one, two)
    assert one.resolve(by_gid(two)).path.dlid == path.dlid
    lab.sm("stop")
    outlive_lease()
    assert one.resolve(by_gid(two)).path.dlid == path.dlid


@BOTH
def test_a_job_whose_daemon_is_killed(lab, stock):
    one = start_one(lab, stock, ON_SOCKET)
    job = Job(one)
    assert job.route(one.ipv4).dlid == one.lid
    one.daemon.kill()
    job.ask(one.ipv4)
    assert job.finish() == (-signal.SIGPIPE if stock else 0)
