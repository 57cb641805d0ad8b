"""Whichever way librdmacm asks, it gets with acmd what it gets with no daemon."""

import pytest

FABRIC = {"adapters": (2, 2, 1)}


@pytest.fixture(scope="module", autouse=True)
def children(shared_fabric):
    for host in shared_fabric.hosts:
        host.adapter.add_child(1)


@pytest.mark.parametrize("verb", ["connect", "endpoint"])
def test_a_connection_has_the_same_path_and_the_next_one_spares_the_sa(fabric, hosts, verb):
    asker, peer, _ = hosts
    route = fabric.both_ways(lambda: asker.connect(peer, verb=verb), asker, peer).route
    assert (route.slid, route.dlid, route.pkey) == (asker.lid, peer.lid, 0xFFFF)
    with asker.adapter.sparing_the_sa():
        assert asker.connect(peer, verb=verb, port=7001).route == route


def test_a_peer_needs_no_daemon(fabric, hosts):
    asker, _, bare = hosts
    outcome = fabric.both_ways(lambda: asker.connect(bare), asker)
    assert outcome.route.dlid == bare.lid and outcome.seconds < 1


def test_by_default_the_socket_leaves_the_first_address_of_rdma_getaddrinfo_usable(fabric):
    peer, asker, _ = fabric.hosts
    assert fabric.both_ways(lambda: asker.connect(peer), asker, peer).route.dlid == peer.lid


def test_each_rail_has_its_own_paths(fabric, hosts):
    asker, peer, _ = hosts
    outcomes = fabric.both_ways(lambda: [asker.connect(peer, far.ipv4) for far in peer.adapters], asker, peer)
    for outcome, near, far in zip(outcomes, asker.adapters, peer.adapters):
        assert (outcome.route.slid, outcome.route.dlid) == (near.lid, far.lid)
        with near.sparing_the_sa():
            assert asker.route(far.ipv4) == outcome


def test_a_host_reaches_itself(fabric, hosts):
    asker = hosts[0]
    route = fabric.both_ways(lambda: asker.connect(asker), asker).route
    assert route.slid == route.dlid == asker.lid


@pytest.mark.parametrize("verb", ["connect", "endpoint"])
def test_a_child_interface_gives_its_partition(fabric, hosts, verb):
    asker, peer, _ = hosts
    addresses = (peer.ipv4, peer.adapter.address_in(1), peer.ipv4)
    outcomes = fabric.both_ways(lambda: [asker.connect(peer, at, verb=verb) for at in addresses], asker, peer)
    assert [outcome.route.pkey for outcome in outcomes] == [0xFFFF, 0x8001, 0xFFFF]


def test_a_child_made_under_running_daemons_works_at_once(fabric, hosts):
    asker, peer, _ = hosts
    for host in (asker, peer):
        host.start_acmd()
    try:
        address = [host.adapter.add_child(2) for host in (asker, peer)][1]
        assert fabric.then_without(lambda: asker.connect(peer, address)).route.pkey == 0x8002
    finally:
        for host in (asker, peer):
            host.ip("link delete ib0.8002")


def test_a_link_local_address_keeps_its_scope(fabric, hosts):
    asker, peer, _ = hosts
    address = peer.link_local()
    outcomes = fabric.both_ways(lambda: [asker.route(f"{address}%{scope}") for scope in ("ib0.8001", "ib0")],
                                asker, peer)
    assert [(each.route.dlid, each.route.pkey) for each in outcomes] == [(peer.lid, 0x8001), (peer.lid, 0xFFFF)]


def test_a_rail_in_a_policy_routing_table(fabric, hosts):
    asker, _, bare = hosts
    near, far = f"10.7.{asker.number}.1", f"10.7.{asker.number}.2"
    bare.ip(f"address add {far}/24 dev ib0")
    asker.ip(f"address add {near}/24 dev ib1 noprefixroute", f"route add 10.7.{asker.number}.0/24 dev ib1 table 100",
             f"rule add from {near} lookup 100")
    outcome = fabric.both_ways(lambda: asker.route(far, source=near), asker)
    assert (outcome.route.slid, outcome.route.dlid) == (asker.adapters[1].lid, bare.lid) and outcome.seconds < 1


def test_a_service_address_that_fails_over_leads_to_its_new_owner(fabric, hosts):
    asker, peer, bare = hosts
    address = "10.0.0.50"

    def scenario():
        outcomes = []
        for owner in (peer, bare):
            owner.ip(f"address add {address}/24 dev ib0")
            try:
                outcomes.append(asker.connect(owner, address))
            finally:
                owner.ip(f"address delete {address}/24 dev ib0")
                fabric.forget_neighbours()
        return outcomes

    assert [outcome.route.dlid for outcome in fabric.both_ways(scenario, asker, peer)] == [peer.lid, bare.lid]


def test_an_address_that_nobody_has_fails_alike_and_at_most_two_seconds_later(fabric, hosts):
    asker = hosts[0]
    seconds = []

    def scenario():
        with asker.job() as job:
            job.send("endpoint", "10.0.0.99")
            outcome = job.receive()
        seconds.append(outcome.seconds)
        return outcome

    assert fabric.both_ways(scenario, asker).error
    assert seconds[1] < seconds[0] + 2.5
