"""Debian's programs that use RDMA proper, with no daemon and with acmd."""

import itertools
from pathlib import Path

import pytest
from rig import parts, wait_until

FABRIC = {"adapters": (1, 1)}
free_ports = itertools.count(21000)

# kport takes four pieces in a send, and UCX wants six.
UCX = "env UCX_TLS=rc_verbs,ud_verbs UCX_SOCKADDR_TLS_PRIORITY=rdmacm UCX_IB_TX_MIN_SGE=2 UCX_IB_RX_QUEUE_LEN=256"
# A server's words, and a client's before the address.
PAIRS = {
    "rping": ("rping -s -C 3 -V -p {port}", "rping -c -C 3 -V -p {port} -a"),
    "perftest": ("ib_read_bw -R -F -n 5 -q 4 -s 4096 -p {port}", "ib_read_bw -R -F -n 5 -q 4 -s 4096 -p {port}"),
    "rsockets": ("rstream -S 64 -C 2 -I 1 -p {port}", "rstream -S 64 -C 2 -I 1 -p {port} -s"),
    "ucx": (UCX + " {ucx} -p {port}", UCX + " {ucx} -p {port} -a"),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_client_reaches_its_server(fabric, hosts, requests_of, name):
    asker, peer = hosts
    ucx = parts.program("ucp_client_server", "-lucp", "-lucs", folder=Path("/usr/share/doc/libucx-dev/examples"))
    asker.sh("mkdir -p /dev/shm")
    assert asker.ping(peer.ipv4)  # IPoIB now has its own path, which is then not counted.

    def run_pair():
        port = next(free_ports)
        server_words, client_words = (words.format(port=port, ucx=ucx).split() for words in PAIRS[name])
        server = peer.spawn(*server_words)
        wait_until(lambda: f":{port} " in peer.sh("rdma resource show cm_id"), f"{name}'s server")
        asker.run(*client_words, peer.ipv4, limit=30)
        server.kill()

    without = requests_of(asker.adapter, run_pair)
    assert without >= 1
    for host in hosts:
        host.start_acmd()
    costs = [requests_of(asker.adapter, run_pair) for _ in range(2)]
    if name == "perftest" and asker is not fabric.hosts[0]:
        # It connects to AF_IB addresses, for which librdmacm's question on the socket is incomplete, and is declined.
        assert max(costs) <= without
    else:
        assert costs == [1, 0]


def test_ipoib_in_connected_mode(fabric):
    one, two = fabric.hosts

    def start_anew(mode, mtu):
        for host in fabric.hosts:
            host.sh(f"ip link set ib0 down; echo {mode} >/sys/class/net/ib0/mode; ip link set ib0 mtu {mtu} up")
            host.adapter.wait_for_carrier()

    def scenario():
        start_anew("connected", 9000)
        assert one.ping(two.ipv4)
        return one.run(parts.BUSYBOX, "ping", "-c1", "-W10", "-s8000", two.ipv4, check=False).returncode

    try:
        assert fabric.both_ways(scenario) == 0
    finally:
        start_anew("datagram", 2044)
