"""Finding addresses: among acmd daemons, beside stock ibacm, and with no daemon at the far end."""

import pytest
from harness import Topology, acm, clock, peer, sa
from resolving import BRISK, by_gid, resolve_all, settle, start

PARTITIONS = "Default=0x7fff, ipoib : ALL=full;\nblue=0x0001 : ALL=full;\nred=0x0002 : ALL=limited, {:#x}=full;\n"


def ends(path):
    return path and (path.sgid, path.slid, path.dgid, path.dlid)


@pytest.mark.parametrize("route_prot", ["sa", "acm"])
@pytest.mark.parametrize("first", ["acmd", "stock"])
def test_acmd_and_stock_resolve_each_other(lab, route_prot, first):
    """The one that starts later has overheard nothing, so it has to ask."""
    ours, stock = lab.hosts[:2]
    options = {"route_prot": route_prot, "support_ips_in_addr_cfg": 1}
    groups = 2 if route_prot == "acm" else 1
    lines = "".join(f"{address} mlx5_0 1 default\n" for address in (stock.name, stock.ipv4, stock.ipv6))
    ours.start_acmd(options)
    ours.wait_joined(groups)
    settle(lab, [ours])
    stock.start_stock(options | {"log_level": 2}, lines)
    stock.daemon.wait_for(lambda: stock.daemon.log().count("join successful") == groups, "its joins")

    answers = {}
    for asker, dest in [(ours, stock), (stock, ours)][::1 if first == "acmd" else -1]:
        for kind in ("name", "ipv4", "ipv6"):
            path = answers[asker] = asker.resolve(getattr(dest, kind), getattr(asker, kind)).path
            truth = lab.sa_path(asker, dest)
            assert ends(path) == ends(truth)
            assert route_prot == "acm" or path == truth
    assert (answers[ours].mtu, answers[ours].rate, answers[ours].sl) == (answers[stock].mtu, answers[stock].rate, 0)
    assert route_prot == "sa" or lab.stats().sa("PathRecord", host=ours.name) == 0


def test_under_route_prot_acm_unequal_ports_meet_in_the_least_group(make_lab):
    lab = make_lab(topology=Topology().add("a", "4xQDR").add("b", "4xQDR").add("slow", "4xDDR"))
    a, *_ = start(lab, options={"route_prot": "acm"})
    assert (a.resolve("b").path.rate, a.resolve("slow").path.rate) == (7, 3)
    assert a.resolve("b", hint=sa.Path(rate_selector=sa.LESS, rate=4, mtu_selector=sa.EXACTLY, mtu=3)).path \
        == a.resolve("b").path.replace(rate=19, mtu=3)
    assert lab.stats().sa("PathRecord") == 0
    assert a.resolve("slow", hint=sa.Path(rate=3)).path.rate == 6, "more than the group's 10 Gb/s is asked of the SA"


def test_stock_answers_after_our_address_has_moved_to_another_port(lab):
    old, new, stock = lab.hosts[:3]
    stock.start_stock()
    daemon = old.start_acmd(addresses="roving mlx5_0 1 default\n")
    assert old.resolve(stock.name).path
    daemon.stop()
    new.start_acmd({"timeout": 100}, "roving mlx5_0 1 default\n")
    assert new.resolve(stock.name).path == lab.sa_path(new, stock)


def test_paths_equal_the_sas_on_full_and_limited_partitions(lab):
    server, one, two, _ = lab.hosts
    lab.set_partitions(PARTITIONS.format(server.port.guid))
    for host in (server, one, two):
        host.start_acmd(BRISK, f"{host} mlx5_0 1 default\n{host}-blue mlx5_0 1 0x8001\n{host}-red mlx5_0 1 2\n")
        host.wait_joined(3)
    with one.client() as client:
        assert sorted(endpoint.pkey for endpoint in client.endpoints()) == [0x0002, 0x8001, 0xFFFF]

    for asker, dest, suffix, pkey in [(one, two, "", 0xFFFF), (one, two, "-blue", 0x8001),
                                      (one, server, "-red", 0x0002), (server, one, "-red", 0x8002)]:
        truth = lab.sa_path(asker, dest, pkey=pkey)
        assert truth and asker.resolve(f"{dest}{suffix}", f"{asker}{suffix}").path == truth
        assert asker.resolve(by_gid(dest, pkey=pkey)).path == truth
    assert one.resolve(by_gid(two, pkey=0x0002)).status == acm.ENODATA
    assert one.resolve(f"{two}-red", f"{one}-red").status == acm.ETIMEDOUT


def test_a_live_name_behind_three_dead_ones_does_not_wait_for_them(lab):
    one, stock = lab.hosts[:2]
    stock.start_stock()
    one.start_acmd({"timeout": 60_000, "resolve_depth": 1})
    with one.client() as client:
        for tid, name in enumerate(["dead1", "dead2", "dead3", stock.name]):
            client.send(acm.resolve_request(name, tid=tid))
        first = client.receive()
    assert (first.tid, first.path) == (3, lab.sa_path(one, stock))


def test_names_resolve_in_any_letter_case(lab):
    two, one = start(lab, "node2") + start(lab, "node1")
    assert one.resolve("NODE2", "Node1").path == one.resolve("node2-1").path == lab.sa_path(one, two)


@pytest.mark.parametrize("loopback_prot, queries", [("local", 0), ("none", 1)])
def test_loopback(lab, loopback_prot, queries):
    one, = start(lab, "node1", options={"loopback_prot": loopback_prot})
    for dest in (one.name, one.ipv4, by_gid(one), sa.Path(dlid=one.lid)):
        assert one.resolve(dest).path == lab.sa_path(one, one)
    assert lab.stats().sa("PathRecord") == queries


def test_paths_do_not_wait_for_the_join(lab):
    lab.drop("to-sa", attribute="MCMemberRecord")
    one, two = lab.hosts[:2]
    one.start_acmd({"timeout": 60_000}, joined=False)
    assert one.resolve(by_gid(two)).path == lab.sa_path(one, two)
    assert one.groups_heard() == []


def test_a_peer_is_answered_and_learnt_without_the_sa(lab):
    one, = start(lab, "node1")
    far = lab.host("node4")
    with lab.capture() as capture:
        lab.inject(far, peer.group(), peer.Message(tid=77, dest="node1", source="stranger"))
        reply = capture.wait_for("unicast", "node1")
    assert (reply.dlid, reply.message) == (far.lid, peer.Message(peer.REPLY, 77))
    assert lab.stats().sa() == 0
    with one.client() as client:
        assert client.resolve("stranger").path == lab.sa_path(one, far)
        assert client.counters()["addr_query"] == 0


def test_all_hosts_resolving_each_other_cost_multicasts_by_the_host_not_by_the_pair(make_lab):
    lab = make_lab(hosts=16)
    hosts = start(lab)
    for host in hosts:
        host.run("acmctl", "cache", "flush", "--all")
    for host in hosts:
        assert all(reply.path for reply in resolve_all(host, [other.name for other in hosts]))
        clock.sleep(0.02)  # They take turns, and those who were asked introduce themselves after a random wait.
    assert lab.stats().multicasts() <= 3 * len(hosts)


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_a_host_without_a_daemon_is_found_through_the_neighbour_table(lab, family):
    one, = start(lab, "node1", options={"timeout": 60_000})
    bare = lab.host("node2")
    bare.up()
    assert one.resolve(getattr(bare, family)).path == lab.sa_path(one, bare)


def test_a_routed_address_does_not_get_the_gateways_gid(lab):
    one, = start(lab, "node1", options={"timeout": 100, "retries": 0})
    gateway = lab.host("node2")
    gateway.up()
    one.run("ip", "route", "add", "192.0.2.0/24", "via", gateway.ipv4)
    assert one.resolve(gateway.ipv4).path
    assert one.resolve("192.0.2.7").status == acm.ETIMEDOUT


def test_fallbacks_can_be_turned_off(lab):
    one, = start(lab, "node1", options={"timeout": 100, "retries": 0, "addr_fallback": "none"})
    lab.host("node2").up()
    assert [reply.status for reply in resolve_all(one, [lab.host("node2").ipv4, "node2"])] == [acm.ETIMEDOUT] * 2
    assert lab.stats().sa("NodeRecord") == 0


def test_names_come_from_node_descriptions_of_one_adapter_or_several(make_lab):
    lab = make_lab(topology=Topology().add("a").add("b").add("c").add("twin").add("twin", device="mlx5_1"))
    a, = start(lab, "a", options={"addr_fallback": "sa", "timeout": 1000, "retries": 0})
    assert a.resolve("b").path == lab.sa_path(a, lab.host("b"))
    assert a.resolve("C").path == lab.sa_path(a, lab.host("c"))
    assert a.resolve("twin").path.dgid == next(port.gid for port in lab.host("twin").ports if port.device == "mlx5_0")
    assert a.resolve("nobody").status == acm.ETIMEDOUT
    assert lab.stats().sa("NodeRecord") == 1
