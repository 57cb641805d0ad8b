"""Adapters, and the whole driver, go, come back and change their names under a running daemon."""

from rig import wait_until

FABRIC = {"adapters": (2, 2)}


def held(host):
    return [file for file in host.descriptors(host.daemon.pid) if "infiniband" in file]


def wait_until_it_holds(host, count):
    wait_until(lambda: len(held(host)) == count, f"acmd to hold {count} descriptors of adapters", timeout=90)


def assert_served(asker, peer, rail=0):
    near, far = asker.adapters[rail], peer.adapters[rail]
    route = asker.connect(peer, far.ipv4).route
    assert (route.slid, route.dlid) == (near.lid, far.lid)
    asker.wait_for_acmd()
    assert asker.route(far.ipv4).route == route
    with near.sparing_the_sa():
        assert asker.route(far.ipv4).route == route


def assert_names_work(one, two):
    for asker, owner in ((one, two), (two, one)):
        assert asker.lid_of(owner) in [adapter.lid for adapter in owner.adapters]


def test_a_removed_adapter_is_let_go_while_the_other_serves(fabric):
    one, two = fabric.hosts
    one.start_acmd()
    two.start_acmd()
    both = len(held(one))
    # Closing races with the kernel's events, so once is not enough.
    for _ in range(8):
        assert_served(one, two)
        one.adapter.unplug()
        try:
            wait_until_it_holds(one, both // 2)
            assert one.connect(two, two.adapters[1].ipv4).route.slid == one.adapters[1].lid
        finally:
            one.adapter.plug()
    assert_served(one, two)
    assert_names_work(one, two)
    wait_until_it_holds(one, both)


def test_a_first_join_and_a_last_leave_on_a_hung_adapter_stall_no_other(fabric):
    one, two = fabric.hosts
    group = "ff12:4001:ffff::f01:101"
    one.start_acmd()
    assert_served(one, two, rail=1)
    with one.adapter.with_hung_firmware():
        holder = one.spawn("acmctl", "mcast", "join", "--create", "--port-gid", one.adapter.gid, group)
        holder.wait_for_log("^joined")
        assert "state ADDR_BOUND" in one.run("rdma", "resource", "show", "cm_id").stdout
        holder.stop()
        wait_until(lambda: not fabric.sm.members(group), "the leave")
        assert one.lid_of(two.adapters[1].ipv4) == two.adapters[1].lid


def test_the_driver_can_be_unloaded_and_loaded_again(fabric):
    one, two = fabric.hosts
    two.options["librdmacm"] = "socket"  # The kernel asks only node0.
    for host in fabric.hosts:
        host.start_acmd()
    assert one.lid_of(two) == two.lid
    fabric.unload_driver()
    try:
        for host in fabric.hosts:
            wait_until_it_holds(host, 0)
    finally:
        fabric.load_driver()
    assert_served(one, two)
    assert_served(two, one, rail=1)
    assert_names_work(one, two)


def test_a_renamed_adapter_is_still_served(fabric, hosts):
    asker, peer = hosts
    name = asker.adapter.name
    asker.start_acmd()
    route = asker.connect(peer).route
    asker.adapter.rename("site_ib0")
    try:
        assert asker.connect(peer).route == route
        wait_until(lambda: "site_ib0/1" in [port["port"] for port in asker.acmctl("status")["ports"]],
                   "the new name", timeout=90)
        assert_served(asker, peer)
    finally:
        asker.adapter.rename(name)


def test_adapters_that_trade_names_keep_their_paths_apart(fabric):
    one, two = fabric.hosts
    first, second = one.adapters

    def trade():
        names = first.name, second.name
        for adapter, name in ((first, "spare"), (second, names[0]), (first, names[1])):
            adapter.rename(name)

    def scenario():
        return [one.connect(two, far.ipv4) for far in two.adapters]

    before = fabric.both_ways(scenario)
    trade()
    try:
        assert scenario() == before and [outcome.route.slid for outcome in before] == [first.lid, second.lid]
    finally:
        trade()
