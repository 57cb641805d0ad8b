"""The lab carries unmodified ibacm, ib_acme and librdmacm, and the harness's codecs agree with them."""

import pytest
from harness import STOCK_ACME, acm, peer, sa

GETADDRINFO = """
import ctypes, sys
class Info(ctypes.Structure):
    _fields_ = [("integers", ctypes.c_int * 6), ("pointers", ctypes.c_void_p * 4),
                ("route_length", ctypes.c_size_t), ("route", ctypes.c_void_p)]
result = ctypes.POINTER(Info)()
assert ctypes.CDLL("librdmacm.so.1").rdma_getaddrinfo(sys.argv[1].encode(), None, None, ctypes.byref(result)) == 0
print(ctypes.string_at(result[0].route, result[0].route_length)[8:].hex())
"""


@pytest.fixture
def pair(lab):
    for host in lab.hosts[:2]:
        host.start_stock()
    return lab.hosts[:2]


def test_ibacm_resolves_to_the_path_that_the_sa_gives(lab, pair):
    one, two = pair
    truth = lab.sa_path(one, two)
    assert (truth.slid, truth.dlid, truth.rate, truth.mtu) == (one.lid, two.lid, 7, 4)
    for dest in (two.ipv4, two.ipv6, sa.Path(dgid=two.gid), sa.Path(dlid=two.lid)):
        assert one.resolve(dest).path == truth
    assert one.resolve("node2", "node1").path == truth
    assert lab.stats().violations == []


def test_ib_acme_verifies_its_answer(pair):
    output = pair[0].run(STOCK_ACME, "-f", "n", "-s", "node1", "-d", "node2", "-v").stdout
    assert f"dlid: {pair[1].lid}\n" in output
    assert "SA verification: success" in output


def test_librdmacm_gets_a_route(lab, pair):
    one, two = pair
    route = one.run("/usr/bin/python3", "-c", GETADDRINFO, two.ipv4).stdout
    assert sa.Path.unpack(bytes.fromhex(route)) == lab.sa_path(one, two)


def test_traffic_is_counted_but_the_oracle_is_not(lab, pair):
    one, two = pair
    assert lab.reset_stats().sa("MCMemberRecord", "Set") == 2
    lab.sa_path(one, two)
    assert lab.stats().sa() == 0
    assert one.resolve("node2", "node1").status == acm.OK
    stats = lab.stats()
    assert (stats.sa("PathRecord", "Get", host="node1"), stats.sa(host="node2")) == (1, 1)
    assert (stats.multicasts("node1"), stats.unicasts("node2"), stats.multicasts("node2")) == (1, 1, 0)


def test_client_codec_reads_counters_and_endpoints(pair):
    one = pair[0]
    with one.client() as client:
        client.resolve("node2", "node1")
        assert client.counters()["resolve"] == 1
        (endpoint,) = client.endpoints()
    assert (endpoint.guid, endpoint.pkey, endpoint.provider) == (one.port.node_guid, 0xFFFF, "ibacmp")
    assert "node1" in endpoint.addresses


def test_a_test_can_play_a_peer(lab, pair):
    one, three = pair[0], lab.host("node3")
    with lab.capture() as capture, one.client() as client:
        lab.inject(three, peer.group(), peer.Message(dest="node1", source="asker", tid=77))
        answer = capture.wait_for("unicast", "node1")
        assert (answer.dlid, answer.message.method, answer.message.tid) == (three.lid, peer.REPLY, 77)

        client.send(acm.resolve_request("ghost", "node1"))
        question = capture.wait_for("multicast", "node1")
        assert (question.dgid, question.message.dest) == (peer.group(), "ghost")
        lab.inject(three, one, peer.Message(peer.REPLY, question.message.tid), qpn=question.source_qpn)
        assert client.receive().path == lab.sa_path(one, three)
        assert capture.packets("to-sa", "node1")[-1].mad.record(sa.Path).dgid == three.gid


def test_the_sa_lists_the_members(lab, pair):
    members = lab.sa_members(peer.group())
    assert {(m.port_gid, m.join_state, m.qkey) for m in members} == {(h.gid, 1, 0x80010000) for h in pair}
