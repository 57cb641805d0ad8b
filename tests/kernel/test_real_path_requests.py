"""The kernel's own requests, with default settings."""

import signal

import pytest
from rig import parts


def test_librdmacm_finds_a_socket_only_on_request_and_the_kernel_shows_who_waits_there(fabric):
    for host in fabric.hosts[:2]:
        host.start_acmd()
    daemon = fabric.hosts[2].start_acmd({"librdmacm": "socket"})
    assert [host.exists("/run/ibacm.sock") for host in fabric.hosts[:3]] == [False, False, True]
    assert "still waits" not in daemon.log()


def test_ipoib_gets_its_path_from_the_cache_after_a_flush(fabric):
    one, _, bare = fabric.hosts

    def scenario():
        one.adapter.restart_ipoib()
        before = one.adapter.counters()
        assert one.ping(bare.ipv4)
        return (one.adapter.counters() - before).path_requests

    assert [scenario(), scenario()] == [1, 1]
    one.start_acmd()
    assert [scenario(), scenario()] == [1, 0]


def test_with_no_daemon_each_route_costs_a_request(fabric):
    one, *peers = fabric.hosts
    for peer in peers:
        assert one.route(peer.ipv4).route.dlid == peer.lid
    before = one.adapter.counters()
    for peer in peers:
        assert one.route(peer.ipv4).route.dlid == peer.lid
    assert (one.adapter.counters() - before).path_requests == len(peers)


def test_an_adapter_in_another_namespace_is_not_held_up(fabric):
    _, two, bare = fabric.hosts
    outcome = fabric.both_ways(lambda: bare.connect(two))
    assert outcome.route.dlid == two.lid and outcome.seconds < 1
    assert fabric.hosts[0].acmctl("status")["findings"] == []


def test_a_port_that_does_not_exist_fails_for_one_request_as_with_no_daemon(fabric):
    one = fabric.hosts[0]

    def scenario():
        outcome, sent = one.adapter.counting(lambda: one.route("fe80::2:0:0:7701", source=one.gid, pkey=0xFFFF))
        return outcome.error.partition(":")[0], sent.path_requests

    assert fabric.both_ways(scenario) == ("route", 1)


def test_an_address_behind_a_gateway_is_found_by_its_owners_daemon(fabric):
    one, two, gateway = fabric.hosts
    two.ip("address add 10.9.0.11/24 dev ib0")
    one.ip(f"route add 10.9.0.0/24 via {gateway.ipv4}")
    assert one.route("10.9.0.11").error.startswith("address")
    for host in (one, two):
        host.start_acmd()
    assert one.route("10.9.0.11").route.dlid == two.lid


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_outlives_the_daemon_and_is_served_by_the_next(fabric, number):
    one, two, _ = fabric.hosts
    daemon = one.start_acmd()
    with one.job() as job:
        route = job.connect(two).route
        daemon.signal(number)
        daemon.wait()
        outcome = job.connect(two)
        assert outcome.route == route and outcome.seconds < 1
        one.start_acmd()
        assert job.connect(two).route == route
        with one.adapter.sparing_the_sa():
            assert job.connect(two).route == route


def test_one_lost_request_costs_one_more_try(fabric):
    one, two, bare = fabric.hosts
    assert one.ping(bare.ipv4)
    one.start_acmd()
    assert one.route(two.ipv4).route.dlid == two.lid
    one.adapter.lose_requests(1)
    outcome, sent = one.adapter.counting(lambda: one.route(bare.ipv4))
    assert (outcome.route.dlid, sent.lost, sent.path_requests) == (bare.lid, 1, 2)
    with one.adapter.sparing_the_sa():  # So the second try was the daemon's, and not the kernel's.
        assert one.route(bare.ipv4) == outcome


def test_a_second_listener_is_named_and_gets_the_routed_destinations(fabric):
    one, two = fabric.hosts[:2]
    crashed = one.start_acmd()
    crashed.killed = True
    crashed.signal(signal.SIGKILL)
    crashed.wait()
    one.start_acmd()
    assert one.acmctl("status")["findings"] == []  # The first daemon's keeper is no second listener.

    one.spawn(parts.program("listener")).wait_for_log("listening")
    finding, = one.acmctl("status")["findings"]
    assert "another program, listener" in finding["problem"]
    assert one.route(two.gid, source=one.gid, pkey=0xFFFF).route.dlid == two.lid
    one.route("fec0:0:0:7::9", source=one.gid, pkey=0xFFFF)
    assert [sample["value"] for sample in one.acmctl("metrics")["samples"]
            if sample["labels"].get("result") == "routed"] == [1]
