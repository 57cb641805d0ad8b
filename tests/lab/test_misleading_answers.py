"""Where a daemon could mislead or hold up a program that would do well without one."""

import pytest
from acmctl import ctl_json
from daemon_tools import ON_SOCKET, QOS_POLICY
from harness import Topology, acm, sa, wait_until
from resolving import GBPS, by_gid, route_file, start, wait_serving

TWO_PARTITIONS = "Default=0x7fff,ipoib : ALL=full;\ntenant=0x0001,ipoib : ALL=full;\n"


@pytest.mark.parametrize("partitions", [None, TWO_PARTITIONS], ids=["one-partition", "two"])
def test_two_gids_alone_are_declined_where_the_partition_is_in_doubt(make_lab, partitions):
    lab = make_lab(partitions=partitions)
    one, = start(lab, "node1", options=ON_SOCKET)
    two = lab.host("node2")
    with one.client("ibacm.sock") as client:
        question = sa.Path(sgid=one.gid, dgid=two.gid)
        assert client.resolve(question).path == (None if partitions else lab.sa_path(one, two))
        assert client.resolve(question.replace(pkey=0xFFFF)).path == lab.sa_path(one, two)


def test_a_source_that_two_partitions_have_is_declined(make_lab):
    """An IPoIB child has its parent's link-local address, and librdmacm sends no scope."""
    lab = make_lab(partitions=TWO_PARTITIONS)
    for number, host in enumerate(lab.hosts[:2], 1):
        host.add_interface("ib0.8001", pkey=0x8001)
        for interface in ("ib0", "ib0.8001"):
            host.run("ip", "address", "add", f"fe80::77:{number}/64", "dev", interface, "nodad")
    one, two = start(lab, "node1", "node2", options=ON_SOCKET)
    wait_serving(one, "fe80::77:1", endpoints=2)
    with one.client("ibacm.sock") as client:
        assert client.resolve("fe80::77:2", "fe80::77:1").path is None
        assert client.resolve(two.ipv4, one.ipv4).path == lab.sa_path(one, two)


@pytest.mark.parametrize("origin", ["sa_query", "loopback", "route_file", "group"])
def test_on_a_port_that_needs_a_grh_every_path_has_one(lab, origin):
    """The kernel adds a GRH only where the hop limit is above zero."""
    lab.require_grh("node1")
    one, two, three, _ = lab.hosts
    source, dests = one.port, (two.port, three.port)
    one.write_config(routes=route_file((source.guid, source.lid), [(dest.guid, dest.lid) for dest in dests]))
    options = {"route_file": {"route_preload": "opensm_full_v1"}, "group": {"route_prot": "acm"}}.get(origin)
    two.start_acmd({"route_prot": "acm"})
    start(lab, "node1", options=options)
    if origin == "route_file":
        one.daemon.wait_for_log("preloading")
        assert one.resolve(by_gid(three)).path.hop_limit > 0  # The SA's check of the file.
    far = one if origin == "loopback" else two
    lab.reset_stats()
    path = one.resolve(far.name).path
    assert path.dlid == far.lid and path.hop_limit > 0
    assert lab.stats().sa("PathRecord", host="node1") == (origin in ("sa_query", "loopback"))


@pytest.mark.parametrize("link", ["12xDDR", "12xSDR", "12xQDR"])
def test_no_answer_breaks_the_bound_on_its_rate(make_lab, link):
    """OpenSM ranks 60 Gb/s below 56, and so gives it for "less than 50"."""
    lab = make_lab(topology=Topology().add("a", "12xHDR").add("b", link))
    a, = start(lab, "a")
    source, dest = a.port, lab.host("b").port
    broken_by_the_sa = 0
    with a.client() as client:
        for code, bound in GBPS.items():
            less = {"rate_selector": sa.LESS, "rate": code}
            path, sas = client.resolve(by_gid(dest.gid, **less)).path, lab.sa_path(source, dest, **less)
            if sas and GBPS[sas.rate] >= bound:
                broken_by_the_sa += 1
                assert path and GBPS[path.rate] < bound, bound
            else:
                assert path == sas, bound
            path = client.resolve(by_gid(dest.gid, rate_selector=sa.GREATER, rate=code)).path
            assert not path or GBPS[path.rate] > bound, bound
    assert broken_by_the_sa


def test_a_killed_jobs_questions_leave_the_queue(make_lab):
    lab = make_lab(qos=QOS_POLICY)
    one, = start(lab, "node1", options={"sa_depth": "1!"})
    two, three = lab.hosts[1:3]
    gid, count = two.gid, 600

    def at_the_sa():
        state = ctl_json(one, "status")["ports"][0]["sa"]
        return state["in_flight"] + state["queued"]

    lab.delay("from-sa", 100)
    with one.client() as job:
        job.send(b"".join(acm.resolve_request(by_gid(gid, service_id=0x1060000 + i), tid=i) for i in range(count)))
        wait_until(lambda: at_the_sa() > count / 2, "the job's questions")
    wait_until(lambda: at_the_sa() == 0, "them to go")
    assert lab.stats().sa("PathRecord") < count / 2
    assert one.resolve(by_gid(three, service_id=7)).path == lab.sa_path(one, three, service_id=7)
