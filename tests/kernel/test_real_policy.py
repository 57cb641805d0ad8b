"""A site with a policy: two LMC bits, service levels by TCP port and by ToS, and limited members."""

import pytest
from harness.qos import qos_policy
from rig import port_guid

STORAGE_PORT, URGENT_TOS = 7003, 32
FABRIC = {
    "adapters": (1, 1, 1),
    "lmc": 2,
    # In the default partition, node2 is the only host that is a full member.
    "partitions": f"Default=0x7fff,ipoib,rate=7:ALL=limited,SELF=full,{port_guid(2):#x}=full;\n"
                  "one=0x0001,ipoib,rate=7:ALL=full;\n",
    "qos": qos_policy(default_sl=1,
                      storage=({"service-id": hex(0x1060000 + STORAGE_PORT)}, {"sl": 3, "mtu-limit": 4}),
                      urgent=({"qos-class": URGENT_TOS}, {"sl": 5})),
}
LEVELS = [({}, 1), ({"port": STORAGE_PORT}, 3), ({"tos": URGENT_TOS}, 5), ({}, 1)]


@pytest.fixture(scope="module", autouse=True)
def children(shared_fabric):
    for host in shared_fabric.hosts:
        host.adapter.add_child(1)


def connect_at_each_level(asker, peer, address=None):
    return [asker.connect(peer, address, **request) for request, _ in LEVELS]


def test_each_service_gets_its_level(fabric, hosts):
    asker, _, server = hosts
    outcomes = fabric.both_ways(lambda: connect_at_each_level(asker, server), asker, server)
    assert [outcome.route.sl for outcome in outcomes] == [level for _, level in LEVELS]


def test_the_kernels_requests_are_cached_by_service_and_class(fabric):
    one, _, server = fabric.hosts
    one.start_acmd()
    first = connect_at_each_level(one, server)
    with one.adapter.sparing_the_sa():
        assert connect_at_each_level(one, server) == first


def test_a_path_to_the_host_itself_has_the_policys_level(fabric, hosts):
    asker = hosts[0]
    outcomes = fabric.both_ways(lambda: connect_at_each_level(asker, asker, asker.adapter.address_in(1)), asker)
    assert [outcome.route.sl for outcome in outcomes] == [level for _, level in LEVELS]


@pytest.mark.parametrize("pkey", [0xFFFF, 0x8001])
def test_a_gid_is_reached_in_the_partition_that_was_asked_for(fabric, hosts, pkey):
    asker, _, server = hosts
    route = fabric.both_ways(lambda: asker.route(server.gid, source=asker.gid, pkey=pkey), asker, server).route
    assert (route.dlid, route.pkey & 0x7FFF) == (server.lid, pkey & 0x7FFF)


def test_limited_members_reach_each_other_only_in_their_own_partition(fabric):
    one, two, _ = fabric.hosts
    refused, connected = fabric.both_ways(
        lambda: [two.connect(one, one.gid, source=two.gid, pkey=pkey) for pkey in (0xFFFF, 0x8001)], one, two)
    assert refused.error.startswith("route") and connected.route.pkey == 0x8001


def test_a_limited_member_finds_names_and_every_lid(fabric):
    one, _, server = fabric.hosts
    one.start_acmd({"addr_fallback": "neigh sa"})
    server.start_acmd()
    assert (one.lid_of(server), server.lid_of(one)) == (server.lid, one.lid)
    assert one.lid_of(fabric.sm.host) == fabric.sm.host.lid  # By its node description.
    paths = one.acmctl("paths", server)["paths"]
    assert {path["dlid"] for path in paths} == set(range(server.lid, server.lid + 4))


def test_probes_pass_between_a_limited_member_and_a_full_one(fabric):
    limited, _, full = fabric.hosts
    route = fabric.both_ways(lambda: limited.connect(full)).route
    assert limited.adapter.by_probe(lambda: limited.connect(full)).route == route
    limited.stop_acmd()
    full.start_acmd()
    assert full.lid_of(f"gid:{limited.gid}") == limited.lid
    assert full.adapter.by_probe(lambda: full.lid_of(f"gid:{limited.gid}")) == limited.lid
