"""Many paths at once, with little load on the SA."""

import pytest
from harness import acm, sa
from resolving import by_gid, resolve_all, route_file, start


@pytest.fixture
def lab(make_lab):
    return make_lab(hosts=200)


def check_all(lab, host, count=None):
    source, *others = [ports[0] for ports in lab.ports().values()]
    others = others[::-1][:count]
    replies = resolve_all(host, [by_gid(port.gid) for port in others])
    assert [reply.path for reply in replies] == [lab.sa_path(source, port) for port in others]
    stats = lab.stats()
    return stats.sa("PathRecord", "GetTable"), stats.sa("PathRecord", "Get")


def test_a_burst_becomes_one_table(lab):
    tables, singles = check_all(lab, *start(lab, "node1"))
    assert tables == 1 and singles < 199


def test_a_small_job_on_a_large_fabric_fetches_no_table(make_lab):
    lab = make_lab(hosts=2000)
    assert check_all(lab, *start(lab, "node1"), count=16) == (0, 16)


def test_fetching_can_be_turned_off(lab):
    assert check_all(lab, *start(lab, "node1", options={"table_fetch": "no"})) == (0, 199)


@pytest.mark.parametrize("fault", [lambda lab, **rule: lab.refuse(sa.NO_RESOURCES, **rule),
                                   lambda lab, **rule: lab.refuse("busy", **rule),
                                   lambda lab, **rule: lab.cut(64 * 50 + 20, **rule),
                                   lambda lab, **rule: lab.cut(64 * 50, **rule),
                                   lambda lab, **rule: lab.drop("from-sa", **rule)],
                         ids=["refused", "busy", "cut-in-a-record", "cut-between-records", "lost"])
def test_a_table_that_fails_gives_way_to_single_queries(lab, fault):
    host, = start(lab, "node1", options={"timeout": 60_000})
    fault(lab, method="GetTable")
    tables, singles = check_all(lab, host)
    assert tables == 1 and singles >= 149


@pytest.mark.parametrize("spelt, depth", [("1!", 1), ("3", 3)])
def test_a_set_sa_depth_is_a_hard_limit(lab, spelt, depth):
    host, = start(lab, "node1", options={"sa_depth": spelt})
    with lab.capture() as capture:
        check_all(lab, host)
        open_requests = most = 0
        for packet in capture.packets(host="node1"):
            open_requests += {"to-sa": 1, "from-sa": -1}.get(packet.kind, 0)
            most = max(most, open_requests)
    assert 1 <= most <= depth


def test_a_failure_is_remembered(lab):
    host, = start(lab, "node1")
    with host.client() as client:
        assert {client.resolve(by_gid("fe80::99")).status for _ in range(200)} == {acm.ENODATA}
    assert lab.stats().sa("PathRecord") < 20


def test_preloaded_hosts_need_no_peer_and_one_query_until_a_constraint_needs_more(lab):
    host = lab.hosts[0]
    source, *others = [ports[0] for ports in lab.ports().values()]
    host.write_config(hosts="".join(f"far{i} {port.gid}\n" for i, port in enumerate(others)),
                      routes=route_file((source.guid, source.lid), [(port.guid, port.lid) for port in others]))
    start(lab, "node1", options={"addr_preload": "acm_hosts", "route_preload": "opensm_full_v1"})
    host.daemon.wait_for_log("preloading 199 routes")

    replies = resolve_all(host, [f"far{i}" for i in range(len(others))])
    assert [(reply.path.dgid, reply.path.dlid) for reply in replies] == [(port.gid, port.lid) for port in others]
    assert (lab.stats().sa(), lab.stats().multicasts()) == (1, 0)
    smaller = {"mtu_selector": sa.EXACTLY, "mtu": 2}
    assert host.resolve("far0", hint=sa.Path(**smaller)).path == lab.sa_path(source, others[0], **smaller)
