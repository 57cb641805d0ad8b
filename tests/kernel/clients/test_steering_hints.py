"""Hints from the publisher, which runs on node1 beside a daemon that overhears."""

import struct
import subprocess
from ipaddress import IPv6Address

import pytest
from rig import arp, wait_until

FOLDER = "/dev/rig/map"  # All hosts see it.
MOST_HINTS = 131_072


@pytest.fixture(scope="module", autouse=True)
def prepared(shared_fabric):
    arp.prepare(shared_fabric)


def steered_at_once(fabric, host, *addresses):
    fabric.forget_neighbours()
    with arp.counting(fabric) as sent, fabric.steady_clock():
        assert arp.resolve(host, *addresses).resolved == len(addresses)
    print(sent)
    # A unicast's path can start a fetch of the map, for which the publisher's address is steered too.
    return sent["broadcasts"] == 0 and sent["unicasts"] >= len(addresses)


def published(host, pkey):
    """The addresses in a partition's file."""
    contents = host.run("zstd", "-dc", f"{FOLDER}/{pkey}/hints").streams[1]
    addresses = [IPv6Address(each) for each, _ in struct.iter_unpack("16s20s", contents[10:])]
    return [str(each.ipv4_mapped or each) for each in addresses]


def test_a_host_that_boots_later_gets_each_partitions_hints(fabric):
    late, keeper, early = fabric.hosts
    in_child = [host.adapter.add_child(1) for host in fabric.hosts]
    for host in (keeper, early):
        host.start_acmd(arp.STEERING, joined=False)
    arp.wait_for_announcements(early)
    arp.wait_for_announcements(early, 1, "ib0.8001")
    early.stop_acmd()
    keeper.sh("umask 077; echo 0x1 >/run/key")

    def publish():
        publisher = keeper.spawn("acmd-map", "publish", FOLDER, "--share=100", "--partition=ffff", "--partition=8001",
                                 "--sa-key-file=/run/key")
        publisher.wait_for_log("whole, with", 2)
        wait_until(lambda: all(keeper.exists(f"{FOLDER}/{pkey}/hints") for pkey in ("ffff", "8001")), "the hints")
        return publisher

    # They outlast the daemon that has overheard them, and the publisher.
    assert publish().stop() == 0
    keeper.stop_acmd()
    publish()
    files = [published(keeper, pkey) for pkey in ("ffff", "8001")]
    assert [{each for each in file if not each.startswith("fe80:")} for file in files] == [
        {keeper.ipv4, arp.ipv6(keeper), early.ipv4, arp.ipv6(early)}, set(in_child[1:])]

    for source in (f"{keeper.adapter.guid:#018x}", FOLDER):
        late.start_acmd({**arp.STEERING, "fabric_map": source}, joined=False)
        late.daemon.wait_for_log("hints from the publisher", 2)
        for interface in ("ib0", "ib0.8001"):
            arp.wait_for_state(late, interface=interface)
        assert [arp.steering(late, interface)["hints"] for interface in ("ib0", "ib0.8001")] == list(map(len, files))
        assert steered_at_once(fabric, late, early.ipv4, arp.ipv6(early), in_child[2])
        late.stop_acmd()
    for host in fabric.hosts:
        host.ip("link del ib0.8001")


def test_a_full_table_takes_no_more_and_then_makes_room(fabric):
    host, _, peer = fabric.hosts
    records = b"".join(struct.pack(">QQ20s", 0xFD77 << 48, number, b"\0\0\0\1\xfe\x80") for number in range(MOST_HINTS))
    contents = b"ACMHINT\1\xff\xff" + records
    host.sh("mkdir -p /run/map/ffff")
    host.write("/run/map/ffff/hints", subprocess.run(["zstd", f"--stream-size={len(contents)}"], input=contents,
                                                     capture_output=True, check=True).stdout)
    host.start_acmd({**arp.STEERING, "fabric_map": "/run/map"}).wait_for_log(f"took {MOST_HINTS} hints")
    host.sh("rm /run/map/ffff/hints")
    assert not steered_at_once(fabric, host, peer.ipv4)
    assert arp.steering(host)["hints"] == MOST_HINTS

    fabric.pass_time(55)
    wait_until(lambda: arp.steering(host)["hints"] < MOST_HINTS, "room")
    assert not steered_at_once(fabric, host, peer.ipv4)
    arp.wait_for_state(host)
    assert steered_at_once(fabric, host, peer.ipv4)
