"""The fabric changes under running daemons. A client stays connected throughout each test."""

import signal
from pathlib import Path

import pytest
from harness import Topology, acm, peer, sa, wait_until
from resolving import (BRISK, SHORT_LEASE, by_gid, outlive_lease, settle, start, wait_heard, wait_ports_seen,
                       wait_serving)

SL_5 = "qos-ulps\n  default : 5\nend-qos-ulps\n"


@pytest.fixture
def trio(lab):
    """node1 has paths to node2 and node3."""
    def make(**options):
        hosts = start(lab, "node1", "node2", "node3", options=BRISK | options)
        assert hosts[0].resolve("node2").path and hosts[0].resolve("node3").path
        clients.append(hosts[0].client())
        lab.reset_stats()
        return hosts

    clients = []
    yield make
    for client in clients:
        assert client.counters()["resolve"] > 0
        client.close()


@pytest.mark.parametrize("route_prot", ["sa", "acm"])
def test_a_peer_with_a_new_lid_announces_it(lab, trio, route_prot):
    one, two, three = trio(route_prot=route_prot)
    before = two.lid
    with lab.capture() as capture:
        lab.move_lid(two)
        announcement = capture.wait_for("multicast", "node2", lambda packet: packet.slid != before).message
    assert announcement.dest == announcement.source
    wait_heard(lab, one, three)
    assert one.resolve("node2").path.dlid == two.lid != before
    assert lab.stats().sa("PathRecord", host="node3") == 0
    assert two.resolve("node1").path.slid == two.lid


def test_announcements_cause_no_sa_query(lab, trio):
    one, two, _ = trio()
    two.daemon.stop()
    two.start_acmd()
    wait_until(lambda: lab.stats().multicasts("node2") >= 4, "the announcements")
    wait_heard(lab, one, two)
    assert one.resolve("node2", flags=acm.NO_DELAY).path == lab.sa_path(one, two)
    assert lab.stats().sa("PathRecord") == 0


@pytest.mark.parametrize("route_prot", ["sa", "acm"])
def test_after_our_lid_has_moved_stock_drops_the_old_path_and_still_answers_us(lab, route_prot):
    one, stock = lab.hosts[:2]
    options = BRISK | {"route_prot": route_prot}
    stock.start_stock(options)
    one.start_acmd(options)
    assert one.resolve(stock.name).path and stock.resolve(one.name, stock.name).path
    lab.move_lid(one)

    def stocks_lid():
        path = stock.resolve(one.name, stock.name).path
        return path and path.dlid

    # Under route_prot sa it keeps the old LID in its query, and so fails from then on.
    wait_until(lambda: stocks_lid() == (one.lid if route_prot == "acm" else None), "stock to notice")
    one.run("acmctl", "cache", "flush", "--all")
    path = one.resolve(stock.name).path
    assert (path.slid, path.dlid) == (one.lid, stock.lid)


def test_a_host_that_has_left_goes_with_its_lease_and_is_back_once_it_speaks(lab, trio):
    one, two, three = trio(route_refresh=SHORT_LEASE)
    question = by_gid(two)
    lab.unplug(two)
    outlive_lease()
    assert one.resolve(question).status == acm.ENODATA
    with lab.capture() as capture:
        lab.replug(two)
        capture.wait_for("multicast", "node2")
    wait_heard(lab, one, three)
    assert one.resolve(question).path == lab.sa_path(one, two)


def test_with_traps_a_host_goes_with_the_sas_report_also_after_a_failover(lab, trio):
    one, two, three = trio(sa_traps="yes")
    for subscriptions, leaver in enumerate((two, three), 1):
        wait_until(lambda: one.daemon.log().count("subscribed") >= subscriptions, "the subscription")
        question = by_gid(leaver)
        assert one.resolve(question).path
        with lab.capture() as capture:
            lab.unplug(leaver)
            capture.wait_for("to-sa", "node1", lambda packet: packet.mad.method == sa.REPORT_RESP)
        assert one.resolve(question).status == acm.ENODATA
        if leaver is two:
            lab.sm("failover")


@pytest.mark.parametrize("action", ["restart", "failover"])
def test_a_new_sm_gets_the_joins_and_confirms_the_paths(lab, trio, action):
    one, two, three = trio()
    bare = lab.host("node4")
    assert one.resolve(by_gid(bare)).path
    lab.move_lid(bare)  # It has no daemon to say so.
    lab.set_qos(SL_5)
    lab.sm(action)
    one.daemon.wait_for_log("has QoS on")
    wait_until(lambda: {member.port_gid for member in lab.sa_members(peer.group())}
               == {one.gid, two.gid, three.gid}, "the joins")
    assert one.resolve(by_gid(bare)).path == lab.sa_path(one, bare)
    assert one.resolve("node2").path.sl == 5
    two.run("acmctl", "cache", "flush", "--all")
    assert two.resolve("node3").path == lab.sa_path(two, three)


def test_a_change_of_the_sms_lid_alone_loses_nothing(lab, trio):
    one, two, _ = trio()
    lab.raise_event("sm-change", one)
    wait_heard(lab, one, two)
    assert one.resolve("node2", flags=acm.NO_DELAY).path == lab.sa_path(one, two)
    assert lab.stats().sa("PathRecord") == 0


@pytest.mark.parametrize("fault", [lambda lab: lab.drop("to-sa"), lambda lab: lab.refuse("busy")],
                         ids=["silent", "busy"])
def test_known_paths_outlive_the_sa_and_its_return_is_noticed(lab, trio, fault):
    one, two, _ = trio()
    known = one.resolve("node2").path
    fault(lab)
    lab.raise_event("reregister", one)
    one.daemon.wait_for_log("has taken over")
    assert one.resolve("node2").path == known
    assert one.resolve(by_gid(lab.host("node4"))).status == acm.ETIMEDOUT
    one.daemon.wait_for_log("known paths are served while")
    assert one.resolve("node2", flags=acm.NO_DELAY).path == known

    lab.heal()
    one.daemon.wait_for_log("answers again")
    assert one.resolve(by_gid(lab.host("node4"))).path == lab.sa_path(one, lab.host("node4"))
    assert one.daemon.logged("known paths are served while") == 1


def test_the_sm_may_start_after_the_daemons(make_lab):
    lab = make_lab(sm=False)
    one, two = lab.start_acmd("node1", "node2")
    with one.client() as client:
        assert client.resolve("node2").status != acm.OK
        lab.sm("start")
        wait_ports_seen(one)
        assert client.resolve("node2").path == lab.sa_path(one, two)


@pytest.mark.parametrize("option", ["route_refresh", "route_timeout"])
def test_a_route_that_changes_with_no_sign_is_noticed(make_lab, option):
    lab = make_lab(qos=SL_5)
    one, two = start(lab, "node1", "node2", options={option: SHORT_LEASE if option == "route_refresh" else 0})
    assert one.resolve("node2").path.sl == 5
    lab.set_qos(SL_5.replace("5", "6"))
    outlive_lease()
    assert one.resolve("node2").path.sl == 6


def test_after_addr_timeout_the_peer_is_asked_again(lab, trio):
    one, two, _ = trio(addr_timeout=0)
    two.daemon.stop()
    assert one.resolve("node2").status == acm.ETIMEDOUT


def test_a_port_goes_down_and_comes_back_with_replies_on_their_way(lab, trio):
    one, two, _ = trio()
    lab.delay("from-sa", 300, attribute="PathRecord")
    with one.client() as client:
        client.send(acm.resolve_request(by_gid(lab.host("node4"))))
        lab.unplug(one)
        client.receive()
        wait_ports_seen(one)
        assert client.resolve("node2").status != acm.OK
        lab.move_lid(two)
        lab.replug(one)
        wait_ports_seen(one, two)
        assert client.resolve("node2").path == lab.sa_path(one, two)
    assert two.resolve("node1").path == lab.sa_path(two, one)


def test_a_new_subnet_prefix_is_followed(lab, trio):
    one, two, _ = trio()
    lab.set_prefix("fec0::")
    assert two.gid.startswith("fec0:")
    wait_ports_seen(one, two)
    for address in (two.name, two.ipv4):
        assert one.resolve(address).path == lab.sa_path(one, two)


def test_partitions_come_and_go(lab):
    default = "Default=0x7fff : ALL=full;\n"
    one, two = lab.hosts[:2]
    for host in (one, two):
        host.start_acmd(BRISK, f"{host} mlx5_0 1 0xffff\n{host}-blue mlx5_0 1 0x8001\n")
    one.daemon.wait_for_log("ibacm_addr.cfg:2: node1-blue is not served")
    with one.client() as client:
        lab.set_partitions(default + "blue=0x0001 : ALL=full;\n")
        wait_serving(one, "node1-blue")
        for host in (one, two):
            host.wait_joined(groups=2)
        assert client.resolve("node2-blue", "node1-blue").path == lab.sa_path(one, two, pkey=0x8001)
        lab.set_partitions(default)
        wait_serving(one, "node1-blue", endpoints=0)
        assert client.resolve("node2-blue", "node1-blue").status == acm.ESRCADDR
        assert client.resolve("node2").path == lab.sa_path(one, two)


@pytest.mark.parametrize("loss", ["remove", "fail"])
def test_a_device_may_be_missing_at_the_start_and_go_again(lab, loss):
    one, two = lab.hosts[:2]
    two.start_acmd()
    lab.device("remove", one)
    one.start_acmd(BRISK, joined=False)
    with one.client() as client:
        for _ in range(2):
            assert client.resolve("node2").status != acm.OK
            lab.device("add", one)
            wait_ports_seen(one)
            assert client.resolve("node2").path == lab.sa_path(one, two)
            lab.device(loss, one)
            wait_until(lambda: not client.endpoints(), "the endpoints to go")


@pytest.mark.parametrize("address, length", [("10.1.0.9", 16), ("fd01::9", 64)])
def test_an_ipoib_address_is_added_moved_between_ports_and_removed(make_lab, address, length):
    lab = make_lab(topology=Topology().add("a").add("b", "4xQDR", "4xQDR").add("bystander"))
    a, b, bystander = lab.hosts
    b.add_interface("ib1", port=b.ports[1])
    start(lab, "a", "b", options={"timeout": 100, "retries": 0, "addr_fallback": "none"})
    cidr = f"{address}/{length}"
    for interface, port in zip(("ib0", "ib1"), b.ports):
        with lab.capture() as capture:
            b.run("ip", "address", "add", cidr, "dev", interface, *(["nodad"] if ":" in address else []))
            capture.wait_for("multicast", "b", lambda packet: packet.message.source == address)
        wait_heard(lab, a, bystander)
        assert a.resolve(address, "a").path == lab.sa_path(a, port)
        b.run("ip", "address", "del", cidr, "dev", interface)
    wait_serving(b, address, endpoints=0)


def test_addresses_are_read_again_after_an_overflow(lab, trio):
    one, two, _ = trio()
    addresses = [f"10.9.{i // 250}.{i % 250 + 1}" for i in range(3000)]
    two.daemon.signal(signal.SIGSTOP)
    two.run("ip", "-batch", "-", input="".join(f"address add {address}/32 dev ib0\n" for address in addresses)
            + "".join(f"address del {address}/32 dev ib0\n" for address in addresses[:-1]))
    two.daemon.signal(signal.SIGCONT)
    with two.client() as client:
        wait_until(lambda: set(addresses) & set(client.endpoints()[0].addresses) == {addresses[-1]}, "the truth")
    assert one.resolve(addresses[-1], "node1").path == lab.sa_path(one, two)


def test_a_name_moves_to_another_host(lab, trio):
    one, two, three = trio()
    two.daemon.stop()
    heir = lab.host("node4")
    with lab.capture() as capture:
        heir.start_acmd(addresses="node2 mlx5_0 1 default\n")
        capture.wait_for("multicast", "node4", lambda packet: packet.message.source == "node2")
    wait_heard(lab, one, three)
    assert one.resolve("node2").path == lab.sa_path(one, heir)
    assert "claim" not in one.daemon.log()


def test_two_hosts_that_claim_one_name_are_named_and_each_keeps_its_own(lab, trio):
    one, two, three = trio()
    rival = lab.host("node4")
    rival.start_acmd(addresses="node2 mlx5_0 1 default\n")
    two.daemon.wait_for_log(f"{rival.gid} also claims node2")
    rival.daemon.wait_for_log(f"{two.gid} also claims node2")
    for host in (two, rival):
        assert host.resolve("node2").path.dgid == host.gid
    one.run("acmctl", "cache", "flush", "--all")
    assert one.resolve("node2").path in (lab.sa_path(one, two), lab.sa_path(one, rival))
    one.daemon.wait_for_log("two ports claim node2")


def test_a_step_of_the_wall_clock_changes_nothing(lab, tmp_path):
    one, two = lab.hosts[:2]
    two.start_acmd()
    offset = tmp_path / "offset"
    offset.write_text("+0\n")
    one.start_acmd(env=wall_clock_from(offset))
    settle(lab, [one, two])
    path = one.resolve("node2").path
    for reloads, step in enumerate(("+400d", "-400d"), 1):
        (tmp_path / "draft").write_text(step + "\n")
        (tmp_path / "draft").rename(offset)
        assert one.resolve("node2", flags=acm.NO_DELAY).path == path
        one.run("acmctl", "reload")
        one.daemon.logged("reloaded;", reloads)
    assert (lab.stats().sa(), lab.stats().multicasts("node1") <= 1) == (1, True)
    years = {line[:4] for line in one.daemon.log().splitlines()}
    assert len(years) == 3, "the log shows that the clock did step"


def wall_clock_from(file):
    library, = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    return {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(file), "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
