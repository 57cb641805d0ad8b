"""Steering where addresses move and daemons end. Each case runs with no daemon too, and on both kernels.

node0 asks. node1 has two adapters. With -rP, pytest shows what each first connection took.
"""

import contextlib
import signal

import pytest
from rig import Fabric, arp, wait_until

FLOATING = ("10.0.0.77", "fd00::77")
WRONG_HINT_SECONDS = 0.3
# What a connection sends: solicitations to a group, and to one port.
PLAIN, RIGHT, WRONG = (1, 0), (0, 1), (1, 1)


@pytest.fixture(scope="module", params=["6.1", "6.12"])
def shared_fabric(request, boot):
    fabric = boot(Fabric, adapters=(1, 2, 1), kernel=request.param)
    arp.prepare(fabric)
    yield fabric
    fabric.guest.close()


@pytest.fixture(autouse=True)
def plain_interfaces(fabric):
    yield
    for host in fabric.hosts:
        if host.daemon:
            host.daemon.kill()
        host.sh("for link in bond0 ib0.8001 ib0.8002; do ip link del $link || true; done\n"
                "tc qdisc del dev ib0 clsact || tc qdisc del dev ib0 ingress || true\n"
                "cd /proc/sys/net; echo 1 >ipv4/conf/all/arp_ignore; echo 0 >ipv6/conf/all/forwarding")
        for adapter in host.adapters:
            host.ip(f"address flush dev {adapter.interface} scope global")
            adapter.start_ipoib()
        host.ip(f"address add {arp.ipv6(host)}/64 dev ib0")
    for host in fabric.hosts:
        for adapter in host.adapters:
            adapter.wait_for_carrier()


@pytest.fixture(params=[False, True], ids=["no daemon", "steering"])
def steered(request):
    return request.param


def addresses(host):
    return host.ipv4, arp.ipv6(host)


def start(asker, *announcers, count=2, interface="ib0", **options):
    """The asker first, so that it overhears the others. Each has `count` addresses on the interface."""
    for host in (asker, *announcers):
        host.start_acmd({**arp.STEERING, "librdmacm": "kernel", **options}, joined=False)
    for host in announcers:
        arp.wait_for_announcements(host, count, interface)
    arp.wait_for_state(asker, "observing" if "observe_only" in options else "steering")


def connect(fabric, asker, adapter, targets, expected, *, cold=True):
    """The first connection to each address must reach the adapter, in time, and send what is expected."""
    if cold:
        fabric.forget_neighbours()
    expected = expected if asker.daemon or not any(expected) else PLAIN
    timed = expected in (RIGHT, WRONG)  # With no unicast there is no time-out to beat, and a steady clock is costly.
    for address in targets:
        with arp.soliciting(asker) as sent, fabric.steady_clock() if timed else contextlib.nullcontext():
            first = asker.connect(adapter.host, address)
        print(f"{address}: {first.seconds * 1000:.0f} ms, {sent[0]} to a group, {sent[1]} to one port")
        assert first.route.dgid == adapter.gid
        assert tuple(sent) == expected
        assert not timed or first.seconds < WRONG_HINT_SECONDS


def give(host, some, interface="ib0", verb="add"):
    host.ip(*(f"address {verb} {each}/{64 if ':' in each else 24} dev {interface}" for each in some))


def wait_until_solicitable(fabric, adapter):
    """IPoIB joins an IPv6 address's group only after the address is there."""
    last_word = arp.ipv6(adapter.host).rpartition(":")[2]
    wait_until(lambda: adapter.gid in fabric.sm.members(f"ff12:601b:ffff::1:ff00:{last_word}"), "the group's join")


def take(host, some, interface="ib0"):
    give(host, some, interface, "del")


def test_a_floating_address(fabric, steered):
    asker, one, other = fabric.hosts
    give(one, FLOATING)
    fabric.forget_neighbours()
    if steered:
        start(asker, one, count=4)
        assert not any(each in asker.ip("neighbour show nud all") for each in FLOATING)
    connect(fabric, asker, one.adapter, FLOATING, RIGHT)

    take(one, FLOATING)
    give(other, FLOATING)  # It has no daemon to announce them.
    connect(fabric, asker, other.adapter, FLOATING, WRONG)

    take(other, FLOATING)
    before = steered and arp.steering(one)["announcement"]
    give(one, FLOATING)
    if steered:
        wait_until(lambda: arp.steering(one)["announcement"] >= before + 4, "the announcements")
        assert arp.steering(asker)["wrong_hint"] == 2
    connect(fabric, asker, one.adapter, FLOATING, RIGHT)


def test_a_rebooted_peer(fabric, steered):
    asker, _, peer = fabric.hosts
    if steered:
        start(asker, peer)
        peer.stop_acmd()
    before = peer.read("/sys/class/net/ib0/address")
    peer.adapter.unplug()
    peer.adapter.plug()
    give(peer, [arp.ipv6(peer)])
    wait_until_solicitable(fabric, peer.adapter)
    assert peer.read("/sys/class/net/ib0/address") != before
    connect(fabric, asker, peer.adapter, addresses(peer), WRONG)
    connect(fabric, asker, peer.adapter, addresses(peer), RIGHT)
    assert all(asker.ping(each) for each in addresses(peer))


def test_a_replaced_adapter(fabric, steered):
    asker, peer, _ = fabric.hosts
    old, new = peer.adapters
    if steered:
        start(asker, peer)
        peer.stop_acmd()
    take(peer, addresses(peer))
    give(peer, addresses(peer), "ib1")
    wait_until_solicitable(fabric, new)
    with old.without_cable():
        fabric.sm.wait_until_gone(old)
        connect(fabric, asker, new, addresses(peer), WRONG)
        assert not steered or arp.steering(asker)["wrong_hint"] == 2


def test_an_old_entry_is_mended_though_its_owner_no_longer_broadcasts(fabric, steered):
    asker, peer, other = fabric.hosts
    if steered:
        start(peer, other)
        arp.wait_for_announcements(peer)
    connect(fabric, asker, peer.adapter, [peer.ipv4], PLAIN)
    take(peer, [peer.ipv4])
    before = steered and arp.steering(peer, "ib1")["announcement"]
    give(peer, [peer.ipv4], "ib1")
    if steered:
        wait_until(lambda: arp.steering(peer, "ib1")["announcement"] >= before + 2, "the announcements")
        arp.wait_for_state(peer, interface="ib1")
    fabric.pass_time(1.1)  # The entry's locktime.
    connect(fabric, peer, other.adapter, [other.ipv4], RIGHT, cold=False)
    connect(fabric, asker, peer.adapters[1], [peer.ipv4], (0, 0), cold=False)


@pytest.mark.parametrize("family", [0, 1], ids=["IPv4", "IPv6"])
def test_the_self_test_leaves_no_entry_that_misleads_its_peer(fabric, family):
    peer, tester, heir = fabric.hosts
    floating = FLOATING[family:family + 1]
    take(tester, addresses(tester))
    give(tester, floating)
    fabric.forget_neighbours()
    tester.start_acmd(arp.STEERING, joined=False)
    peer.start_acmd({**arp.STEERING, "observe_only": "yes"}, joined=False)  # It only announces itself.
    arp.wait_for_state(tester)
    take(tester, floating)
    give(heir, floating)
    connect(fabric, peer, heir.adapter, floating, PLAIN, cold=False)


def test_an_announcing_router_stays_a_router(fabric):
    host, _, router = fabric.hosts
    router.sh("echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")
    connect(fabric, host, router.adapter, [arp.ipv6(router)], PLAIN)
    link = router.read("/sys/class/net/ib0/address").strip()
    host.ip(f"neighbour change {arp.ipv6(router)} dev ib0 router nud stale lladdr 00:00:7f:ff{link[11:]}")
    router.start_acmd(arp.STEERING, joined=False)
    arp.wait_for_announcements(router)
    assert f"lladdr {link} router" in host.ip(f"neighbour show {arp.ipv6(router)}")


def test_a_bonds_failover(fabric, steered):
    asker, bonded, other = fabric.hosts
    first, second = bonded.adapters
    bonded.ip("link add bond0 type bond mode active-backup miimon 100",
              *(command for name in ("ib0", "ib1")
                for command in (f"address flush dev {name}", f"link set {name} down", f"link set {name} master bond0")),
              "link set bond0 up")
    give(bonded, addresses(bonded), "bond0")
    for interface in ("ib0", "ib1", "bond0"):
        first.wait_for_carrier(interface)
    bonded.ip("link set bond0 type bond active_slave ib0")
    if steered:
        start(asker, bonded, interface="bond0")
        other.start_acmd(arp.STEERING, joined=False)
        arp.wait_for_announcements(other)
        arp.wait_for_state(bonded, interface="bond0")
    connect(fabric, asker, first, addresses(bonded), RIGHT)
    connect(fabric, bonded, other.adapter, addresses(other), RIGHT)

    before = steered and arp.steering(bonded, "bond0")["announcement"]
    with first.without_cable():
        wait_until(lambda: bonded.read("/sys/class/net/bond0/bonding/active_slave") == "ib1\n", "the failover")
        if steered:
            wait_until(lambda: arp.steering(bonded, "bond0")["announcement"] >= before + 4, "the announcements")
            arp.wait_for_state(bonded, interface="bond0")
        connect(fabric, asker, second, addresses(bonded), RIGHT)
        connect(fabric, bonded, other.adapter, addresses(other), RIGHT)


def test_two_rails_in_one_subnet(fabric, steered):
    asker, peer, _ = fabric.hosts
    give(peer, FLOATING, "ib1")
    peer.sh("echo 0 >/proc/sys/net/ipv4/conf/all/arp_ignore")
    if steered:
        start(asker, peer)
        arp.wait_for_announcements(peer, 3, "ib1")
    # The first rail speaks for the second one's address, as it does with the kernel's defaults.
    fabric.forget_neighbours()
    peer.run("busybox", "ping", "-c1", "-W1", "-I", FLOATING[0], asker.ipv4)
    # With no daemon, both rails would then reply, and either could win.
    peer.sh(f"echo {0 if steered else 1} >/proc/sys/net/ipv4/conf/all/arp_ignore")
    connect(fabric, asker, peer.adapters[0], addresses(peer), RIGHT)
    connect(fabric, asker, peer.adapters[1], FLOATING, RIGHT)


def test_a_child_interface_and_one_address_in_two_partitions(fabric, steered):
    asker, one, other = fabric.hosts
    for host, partition in ((asker, 1), (asker, 2), (one, 1), (other, 2)):
        host.adapter.add_child(partition)
    in_child = (one.adapter.address_in(1), "fd01::11")
    give(asker, ["fd01::10"], "ib0.8001")
    give(one, in_child[1:], "ib0.8001")
    shared = other.adapter.address_in(2)
    give(one, [shared], "ib0.8001")
    if steered:
        start(asker, one, count=3, interface="ib0.8001")
        arp.wait_for_state(asker, interface="ib0.8001")
        # The peer's link-local address is a hint if its self-test chose IPv6. The ping makes it one in any case.
        one.run("busybox", "ping", "-c1", f"{asker.link_local()}%ib0.8001")
        assert [arp.steering(asker, name)["hints"] for name in ("ib0.8001", "ib0.8002")] == [4, 0]
    connect(fabric, asker, one.adapter, in_child, RIGHT)
    connect(fabric, asker, other.adapter, [shared], PLAIN)


def test_connected_mode(fabric, steered):
    asker, _, peer = fabric.hosts

    def set_mode(mode):
        for host in (asker, peer):
            host.ip("link set ib0 down", f"link set ib0 type ipoib mode {mode}", "link set ib0 up",
                    f"address add {arp.ipv6(host)}/64 dev ib0")
            host.adapter.wait_for_carrier()

    set_mode("connected")
    try:
        assert peer.read("/sys/class/net/ib0/address").startswith("80:")
        if steered:
            start(asker, peer)
        connect(fabric, asker, peer.adapter, addresses(peer), RIGHT)
        assert "lladdr 80:" in asker.ip(f"neighbour show {peer.ipv4}")
        asker.run("busybox", "ping", "-c1", "-W10", "-s20000", peer.ipv4)
    finally:
        set_mode("datagram")


def test_a_peer_with_no_daemon(fabric, steered):
    asker, _, peer = fabric.hosts
    if steered:
        asker.start_acmd(arp.STEERING)
        assert arp.steering(asker)["state"] == "waiting"
    connect(fabric, asker, peer.adapter, [peer.ipv4], PLAIN)
    if steered:
        arp.wait_for_state(asker)
    connect(fabric, asker, peer.adapter, [arp.ipv6(peer)], PLAIN)
    connect(fabric, asker, peer.adapter, addresses(peer), RIGHT)


def test_a_host_that_started_earlier_announces_itself_when_all_are_asked_for_it(fabric):
    late, early, other = fabric.hosts
    early.start_acmd(arp.STEERING, joined=False)
    arp.wait_for_announcements(early)
    late.start_acmd(arp.STEERING, joined=False)
    connect(fabric, other, early.adapter, addresses(early), PLAIN)
    arp.wait_for_announcements(early, 3)
    arp.wait_for_state(late)
    connect(fabric, late, early.adapter, addresses(early), RIGHT)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP], ids=lambda each: each.name)
def test_the_kernel_broadcasts_as_before_once_the_daemon_is_gone(fabric, ending):
    """node2 asks, since a frozen daemon on node0 would also hold up the paths of all."""
    owner, former, asker = fabric.hosts
    give(former, FLOATING)
    start(asker, former, count=4)
    former.stop_acmd()
    take(former, FLOATING)
    give(owner, FLOATING)
    daemon = asker.daemon
    if ending == signal.SIGSTOP:
        daemon.signal(ending)
        # The filter notices a hang only by an event that stays unread.
        connect(fabric, asker, former.adapter, [former.ipv4], RIGHT)
        fabric.pass_time(0.1)
    elif ending == signal.SIGKILL:
        daemon.kill()
        wait_until(lambda: "bpf-map" not in asker.sh("ls -l /proc/[0-9]*/fd 2>&1 || true"), "the keeper to let go")
    else:
        asker.stop_acmd()
    connect(fabric, asker, owner.adapter, FLOATING, PLAIN)

    if ending == signal.SIGKILL:
        start(asker, owner, count=4)
        assert asker.sh("tc filter show dev ib0 egress").count(" handle ") == 1
        connect(fabric, asker, owner.adapter, FLOATING, RIGHT)


def test_a_wrong_hint_just_as_the_daemon_hangs_waits_for_the_kernels_second_try(fabric):
    owner, former, asker = fabric.hosts
    give(former, FLOATING)
    start(asker, former, count=4)
    take(former, FLOATING)
    give(owner, FLOATING)
    fabric.forget_neighbours()
    asker.daemon.signal(signal.SIGSTOP)
    # A new entry in any namespace makes rdma_cm look again, and it can then miss the reply's until its time-out.
    with owner.knowing(asker), fabric.steady_clock():
        first = asker.connect(owner, FLOATING[0])
    assert first.route.dgid == owner.gid and 1 <= first.seconds < 1 + WRONG_HINT_SECONDS


def test_the_filters_of_others_are_left_alone(fabric):
    asker, _, peer = fabric.hosts
    show = "tc filter show dev ib0 egress; tc filter show dev ib0 ingress"
    asker.sh("tc qdisc add dev ib0 clsact\n"
             "for way in egress ingress; do tc filter add dev ib0 $way u32 match u32 0 0 classid 1:1; done")
    before = asker.sh(show)
    start(asker, peer)
    connect(fabric, asker, peer.adapter, addresses(peer), RIGHT)
    asker.write_config({"log_file": "stderr"})
    asker.acmctl("reload")
    assert asker.sh(show) == before
    connect(fabric, asker, peer.adapter, addresses(peer), PLAIN)


def test_it_stays_out_of_the_way_where_its_test_fails(fabric):
    asker, _, peer = fabric.hosts
    asker.sh("tc qdisc add dev ib0 ingress")  # It has the place of clsact, and sees nothing that leaves.
    for host in (asker, peer):
        host.start_acmd(arp.STEERING, joined=False)
    arp.wait_for_state(asker, "failed")
    assert "ib0: solicitations are not steered: no peer" in asker.run("acmctl", "doctor").stdout
    connect(fabric, asker, peer.adapter, addresses(peer), PLAIN)


def test_it_stays_out_of_the_way_without_cap_bpf(fabric):
    asker, _, peer = fabric.hosts
    asker.write_config({"log_file": "stderr", **arp.STEERING})
    asker.daemon = asker.spawn("setpriv", "--bounding-set=-all,+net_admin,+net_raw,+ipc_lock", "acmd", "-P")
    asker.wait_for_acmd()
    status = arp.steering(asker)
    assert status["state"] == "unavailable" and "CAP_BPF" in status["problem"]
    connect(fabric, asker, peer.adapter, addresses(peer), PLAIN)


def test_arping_still_asks_everyone(fabric):
    asker, _, peer = fabric.hosts
    start(asker, peer)
    with arp.soliciting(asker) as sent:
        asker.run("arping", "-c1", "-I", "ib0", peer.ipv4)
    assert tuple(sent) == PLAIN


def test_observe_only_counts_what_it_would_have_saved(fabric):
    asker, other, peer = fabric.hosts
    give(peer, FLOATING[:1])
    start(asker, peer, count=3, observe_only="yes")
    take(peer, FLOATING[:1])
    give(other, FLOATING[:1])
    connect(fabric, asker, peer.adapter, addresses(peer), PLAIN)
    connect(fabric, asker, other.adapter, [FLOATING[0], arp.ipv6(other)], PLAIN)
    status = arp.steering(asker)
    assert [status[name] for name in ("solicitation", "steered", "would_spare", "would_be_wrong")] == [4, 0, 2, 1]
