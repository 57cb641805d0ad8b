"""The fabric changes under running daemons. The first answer afterwards is what it would be with no daemon."""

import itertools

import pytest

free_lids = itertools.count(20)


def pull_own_cable(fabric, asker, peer):
    asker.adapter.pull_cable()
    asker.adapter.restore_cable()


CHANGES = {
    "cable": pull_own_cable,
    "restart": lambda fabric, asker, peer: fabric.sm.restart(),
    "failover": lambda fabric, asker, peer: fabric.sm.fail_over(),
    "own_lid": lambda fabric, asker, peer: fabric.sm.move_lid(asker.adapter, next(free_lids)),
    "peers_lid": lambda fabric, asker, peer: fabric.sm.move_lid(peer.adapter, next(free_lids)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_connection_after_a_change(fabric, hosts, change):
    asker, _, bare = hosts
    asker.start_acmd()
    assert asker.connect(bare).route
    CHANGES[change](fabric, asker, bare)
    route = fabric.then_without(lambda: asker.connect(bare)).route
    assert (route.slid, route.dlid) == (asker.lid, bare.lid)


@pytest.mark.parametrize("change", CHANGES)
def test_the_peers_hear_each_other_after_a_change(fabric, change):
    one, two, _ = fabric.hosts
    one.start_acmd()
    two.start_acmd()
    assert one.lid_of(two) == two.lid
    CHANGES[change](fabric, one, two)
    assert (one.lid_of(two), two.lid_of(one)) == (two.lid, one.lid)
    # Only the multicast group can tell of a new name, so it must work again, at the switch too.
    two.write_config(addresses=f"fresh {two.adapter.name} 1 default\n")
    two.acmctl("reload")
    one.acmctl("cache flush", "--all")
    assert one.lid_of("fresh") == two.lid


def test_a_port_that_is_down_gives_no_path(fabric, hosts):
    asker, _, bare = hosts
    asker.start_acmd()
    assert asker.route(bare.gid, source=asker.gid, pkey=0xFFFF).route
    with asker.adapter.without_cable():
        assert fabric.then_without(lambda: asker.route(bare.gid, source=asker.gid, pkey=0xFFFF)).error


def test_a_peer_that_left_has_no_path(fabric, hosts):
    asker, _, bare = hosts
    asker.start_acmd()
    assert asker.route(bare.gid, source=asker.gid, pkey=0xFFFF).route
    with bare.adapter.without_cable():
        fabric.sm.wait_until_gone(bare.adapter)
        assert fabric.then_without(lambda: asker.route(bare.gid, source=asker.gid, pkey=0xFFFF)).error
