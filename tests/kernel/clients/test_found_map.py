"""Jobs on the map of the packaged units, with no option file on any host. QoS is on, with no rule."""

import pytest
from harness.qos import qos_policy
from rig.adapter import port_guid
from rig.guest import wait_until
from rig.mpi import run_all_to_all, start_all_to_all, wait_for_success
from rig.publisher import Publisher

LEASE_SECONDS = 8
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


def test_a_job_asks_the_sa_for_no_path(fabric, publisher, requests_of):
    hosts = fabric.hosts[:2]
    one = hosts[0]
    assert requests_of(one.adapter, lambda: run_all_to_all(hosts, 2)) > 1
    one.adapter.restart_ipoib()
    one.start_packaged_acmd()
    fabric.pass_time(3)
    assert requests_of(one.adapter, lambda: run_all_to_all(hosts, 2)) == one.audits() <= 1


@pytest.mark.parametrize("for_good", [False, True], ids=["restarted", "for good"])
def test_a_job_outlives_the_publisher(fabric, publisher, for_good):
    hosts = fabric.hosts[:2]
    one = hosts[0]
    one.start_packaged_acmd()
    fabric.pass_time(3)
    job = start_all_to_all(hosts, 2, "/run/go")
    job.wait_for_log("^waiting$", 4)
    assert one.acmctl("status")["fabric_map"][0]["answers"] > 0
    publisher.systemd.systemctl("kill", "--signal=KILL", "acmd-map")
    if for_good:
        publisher.systemd.systemctl("stop", "acmd-map")
        fabric.pass_time(LEASE_SECONDS)
    for host in hosts:
        host.write("/run/go", "")
    wait_for_success(job, 4)


def test_a_tenant_is_refused_the_map_of_all_ports(fabric, publisher):
    one, _, tenant = fabric.hosts
    tenant.start_packaged_acmd()
    fabric.pass_time(3)
    assert tenant.lid_of(f"gid:{one.gid}") == one.lid
    (entry,) = [entry for entry in tenant.acmctl("status")["fabric_map"] if entry["pkey"] == "0xffff"]
    assert entry["answers"] == 0 and "no map for this port" in entry["not_offered"]
    url = f"http://{publisher.host.ipv4}:9126/ffff/head"
    assert tenant.run("curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", url).stdout == "404"


def test_the_standbys_publisher_costs_nothing_and_takes_over(fabric, publisher):
    one, two, _ = fabric.hosts
    second = Publisher(fabric.sm.standby)
    standby = fabric.sm.start_standby()

    def rest():
        second.start()
        wait_until(lambda: "standing by" in second.status(), "the publisher to stand by")
        fabric.pass_time(2)

    sent = second.host.adapter.counting(rest)[1]
    assert sent.path_requests + sent.other_requests == 0
    one.start_packaged_acmd()
    fabric.sm.hand_over_to(standby)
    second.wait_whole()
    wait_until(lambda: "standing by" in publisher.status(), "the first to stand by")
    second.host.adapter.wait_for_carrier()
    fabric.pass_time(3)

    # The very first question finds the new publisher, starts an acmd-fetch for it, and waits for its map.
    audits = one.audits()
    with fabric.steady_clock():
        first, sent = one.adapter.counting(lambda: one.route(two.gid, source=one.gid, pkey=0xFFFF))
    print(f"{first.seconds * 1000:.0f} ms, {sent}")
    (entry,) = one.acmctl("status")["fabric_map"]
    assert (entry.get("location"), entry["answers"] > 0) == (f"http://{second.host.ipv4}:9126", True)
    assert first.route.dlid == two.lid and sent.path_requests == one.audits() - audits
