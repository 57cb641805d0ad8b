"""A steered solicitation needs a path, which under QoS is not the one that the connection needs next."""

from rig import arp

FABRIC = {"adapters": (1, 1), "qos": "qos-ulps\ndefault : 0\nany, service-id 0x1061b58 : 2\nend-qos-ulps\n"}


def test_without_a_map_it_costs_the_sa_no_more_than_no_daemon(fabric, requests_of):
    asker, peer = fabric.hosts
    arp.prepare(fabric)
    without = requests_of(asker.adapter, lambda: asker.connect(peer).route)
    asker.adapter.restart_ipoib()
    for host in fabric.hosts:
        host.start_acmd(arp.STEERING)
    arp.wait_for_announcements(peer)
    arp.wait_for_state(asker, "costly")
    fabric.forget_neighbours()
    assert requests_of(asker.adapter, lambda: asker.connect(peer).route) <= without
    assert arp.steering(asker)["steered"] == 0
