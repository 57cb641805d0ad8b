"""A host with more peers than the kernel's neighbour table holds. One peer stands for them all."""

import pytest
from rig.arp import resolve

FABRIC = {"adapters": (1, 1)}
PEERS = [f"10.64.{number // 250}.{1 + number % 250}" for number in range(2000)]
DEFAULT = [128, 512, 1024]


def limits(host, family="ipv4"):
    return [int(word) for word in host.sh(f"cat /proc/sys/net/{family}/neigh/default/gc_thresh[123]").split()]


def complaints(host):
    doctor = [each["problem"] for each in host.acmctl("doctor", check=False)["findings"] if each["check"] == "arp"]
    assert [each["problem"] for each in host.acmctl("check", check=False)["problems"]] == doctor
    return doctor


@pytest.fixture(autouse=True)
def defaults(fabric):
    yield
    for host in fabric.hosts:
        host.ip("address flush dev ib0 to 10.64.0.0/16", "address flush dev ib0 to fd00::/8")
    fabric.hosts[0].ip(*(f"ntable change name {table}_cache thresh2 512 thresh3 1024" for table in ("arp", "ndisc")))


def test_2000_peers_resolve_and_with_the_option_off_the_small_table_is_named(fabric):
    asker, peer = fabric.hosts
    peer.ip("route add local 10.64.0.0/21 dev lo", "route add 10.64.15.1 dev ib0")
    peer.sh("echo 0 >/proc/sys/net/ipv4/conf/all/arp_ignore")
    asker.ip("address add 10.64.15.1/20 dev ib0")

    asker.start_acmd({"raise_neighbour_limits": "no"})
    assert limits(asker) == DEFAULT
    assert complaints(asker) == ["the IPv4 neighbour table holds 1024 entries, "
                                 "and the IPoIB subnets have room for 4350 peers"]
    assert resolve(asker, *PEERS[:1100]).resolved <= 1024
    asker.stop_acmd()

    fabric.forget_neighbours()
    asker.start_acmd()
    assert resolve(asker, *PEERS).resolved == len(PEERS)
    assert limits(asker) == [128, 4350, 8700] and not complaints(asker)


def test_limits_follow_new_addresses_and_are_never_lowered(fabric):
    host = fabric.hosts[0]
    host.ip("ntable change name ndisc_cache thresh3 500000")
    daemon = host.start_acmd()
    assert limits(host) == DEFAULT
    host.ip("address add fd00::1/64 dev ib0")
    daemon.wait_for_log("raised net.ipv6")
    host.ip("address del fd00::1/64 dev ib0")
    host.stop_acmd()
    assert (limits(host), limits(host, "ipv6")) == (DEFAULT, [128, 49151, 500000])


def test_a_daemon_in_another_network_namespace_leaves_the_limits_alone(fabric):
    first, other = fabric.hosts
    other.ip("address add 10.64.15.2/20 dev ib0")
    daemon = other.start_acmd()
    assert limits(first) == DEFAULT and not complaints(other)
    assert "neighbour table" not in daemon.log()
