"""Steering under our unit. clients/test_steering.py has the cases, on both kernels."""

from rig import arp

FABRIC = {"adapters": (1, 1)}
FLOATING = "10.0.0.77"


def test_the_confined_daemon_steers_and_mends_a_wrong_hint(fabric):
    asker, owner = fabric.hosts
    arp.prepare(fabric)
    systemd = asker.boot_systemd()
    asker.write_config(arp.STEERING)
    asker.ip("address add 10.64.0.1/20 dev ib0")
    systemd.systemctl("start", "acmd")
    assert asker.read("/proc/sys/net/ipv4/neigh/default/gc_thresh3") == "8700\n"
    assert arp.steering(asker)["state"] == "waiting"

    owner.ip(f"address add {FLOATING} dev ib0")
    owner.start_acmd(arp.STEERING)
    arp.wait_for_announcements(owner, 3)
    arp.wait_for_state(asker)
    owner.stop_acmd()
    fabric.forget_neighbours()
    with arp.counting(fabric) as sent, fabric.steady_clock():
        assert arp.resolve(asker, owner.ipv4, arp.ipv6(owner)).resolved == 2
    assert (sent["broadcasts"], sent["unicasts"], sent["sa_joins"]) == (0, 2, 0)

    owner.adapter.unplug()  # It comes back with another queue pair.
    owner.adapter.plug()
    owner.ip(f"address add {FLOATING} dev ib0")
    with arp.counting(fabric) as sent, fabric.steady_clock():
        first = arp.resolve(asker, FLOATING)
    assert (first.last_gid, sent["broadcasts"], sent["unicasts"]) == (owner.gid, 1, 1)
    assert 0.2 <= first.slowest_address < 0.3

    status = arp.steering(asker)
    assert (status["solicitation"], status["steered"], status["wrong_hint"]) == (3, 3, 1)
    assert "3 of 3 solicitations steered, 1 wrong hint" in asker.run("acmctl", "status").stdout
    assert 'acmd_arp_events_total{event="steered"} 3\n' in asker.run("acmctl", "metrics").stdout
    systemd.systemctl("stop", "acmd")
    assert asker.sh("tc filter show dev ib0 egress; tc filter show dev ib0 ingress") == ""
