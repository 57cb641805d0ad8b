"""node0's port needs a GRH on every packet. OpenSM's paths have none, so the kernel cannot use them as they are."""

FABRIC = {"adapters": (1, 1), "need_grh": [0]}


def test_the_kernel_can_use_every_path_that_acmd_gives_it(fabric):
    one, two = fabric.hosts
    assert one.connect(one).error
    for host in (one, two):
        host.start_acmd()
    for peer in (two, one):
        route = one.connect(peer).route
        assert route.dlid == peer.lid and route.hop_limit > 0
    assert (one.lid_of(two), two.lid_of(one)) == (two.lid, one.lid)


def test_it_sends_probes_and_answers_them(fabric):
    one, two = fabric.hosts
    one.start_acmd()
    route = one.connect(two).route
    assert one.adapter.by_probe(lambda: one.connect(two)).route == route
    one.stop_acmd()
    two.start_acmd()
    assert two.lid_of(f"gid:{one.gid}") == one.lid
    assert two.adapter.by_probe(lambda: two.lid_of(f"gid:{one.gid}")) == one.lid
