"""Jobs on the map of the packaged unit, with no option on any host. QoS is on, with no rule."""

import pytest
from harness.qos import qos_policy
from rig.adapter import port_guid
from rig.guest import wait_until
from rig.mpi import run_all_to_all, start_all_to_all, wait_for_success
from rig.publisher import Publisher

FABRIC = {"adapters": (1, 1, 1), "qos": qos_policy(), "partitions": (
    f"Default=0x7fff, ipoib : ALL=full, {port_guid(2):#x}=limited;\n"
    f"blue=0x0001, ipoib : {port_guid(2):#x}=full;\n")}


@pytest.fixture
def publisher(fabric):
    made = Publisher(fabric.sm.host)
    fabric.sm.restart()
    made.start()
    made.wait_whole()
    return made


def test_a_job_asks_the_sa_for_no_path_and_the_next_outlives_the_publisher(fabric, publisher, requests_of):
    hosts = fabric.hosts[:2]
    one = hosts[0]
    one.start_acmd()
    fabric.pass_time(3)
    assert requests_of(one.adapter, lambda: run_all_to_all(hosts, 2)) == one.map_checks() <= 1

    job = start_all_to_all(hosts, 2, "/run/go")
    job.wait_for_log("^waiting$", 4)
    publisher.systemd.systemctl("kill", "--signal=KILL", "acmd-map")
    for host in hosts:
        host.write("/run/go", "")
    wait_for_success(job, 4)


def test_a_tenant_is_refused_the_map_of_all_ports(fabric, publisher):
    one, _, tenant = fabric.hosts
    tenant.start_acmd()
    fabric.pass_time(3)
    assert tenant.lid_of(f"gid:{one.gid}") == one.lid
    (entry,) = [entry for entry in tenant.acmctl("status")["fabric_map"] if entry["pkey"] == "0xffff"]
    assert entry["answers"] == 0 and "no map for this port" in entry["not_offered"]
    url = f"http://{publisher.host.ipv4}:9126/ffff/head"
    assert tenant.run("curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", url).stdout == "404"


def test_the_standbys_publisher_costs_nothing_and_takes_over(fabric, publisher):
    one, two, three = fabric.hosts
    second = Publisher(fabric.sm.standby)
    standby = fabric.sm.start_standby()

    def rest():
        second.start()
        wait_until(lambda: "standing by" in second.status(), "the publisher to stand by")
        fabric.pass_time(2)

    sent = second.host.adapter.counting(rest)[1]
    assert sent.path_requests + sent.other_requests == 0
    one.start_acmd()
    fabric.sm.hand_over_to(standby)
    second.wait_whole()
    wait_until(lambda: "standing by" in publisher.status(), "the first to stand by")
    second.host.adapter.wait_for_carrier()
    fabric.pass_time(3)

    def lid_of(host):
        return one.route(host.gid, source=one.gid, pkey=0xFFFF).route.dlid

    # The SA may give this one: a new location needs a new acmd-fetch, and the guest is slow to start a program.
    assert lid_of(two) == two.lid
    wait_until(lambda: {"location", "problem"} & one.acmctl("status")["fabric_map"][0].keys(), "the end of the fetch")
    assert one.acmctl("status")["fabric_map"][0].get("location") == f"http://{second.host.ipv4}:9126"
    checks = one.map_checks()
    lid, sent = one.adapter.counting(lambda: lid_of(three))
    assert lid == three.lid and sent.path_requests == one.map_checks() - checks
