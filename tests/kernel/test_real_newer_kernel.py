"""Debian 12's other kernel."""

import signal

from rig import wait_until

FABRIC = {"adapters": (1, 1), "kernel": "6.12"}


def test_no_path_and_the_time_outs(fabric):
    one, two = fabric.hosts
    daemon = one.start_acmd()
    outcome, sent = one.adapter.counting(lambda: one.route("fe80::2:0:0:7701", source=one.gid, pkey=0xFFFF))
    assert (outcome.error, sent.path_requests) == ("route: no path", 1)
    with one.adapter.with_slow_sa(2500), one.job(2000) as job:  # It is later than the job's own time-out.
        assert job.route(two.gid, source=one.gid, pkey=0xFFFF).route.dlid == two.lid
    daemon.signal(signal.SIGSTOP)
    with fabric.steady_clock():
        outcome = one.route(two.gid, source=one.gid, pkey=0xFFFF)
    daemon.signal(signal.SIGCONT)
    assert outcome.route.dlid == two.lid and outcome.seconds < 0.3


def test_names_connections_and_unplugging(fabric):
    one, two = fabric.hosts
    assert one.read("/proc/sys/kernel/osrelease").startswith("6.12.")
    outcomes = fabric.both_ways(lambda: [one.connect(two), two.connect(one)], one, two)
    assert [outcome.route.dlid for outcome in outcomes] == [two.lid, one.lid]
    with one.adapter.sparing_the_sa():
        assert one.connect(two) == outcomes[0]
    assert (one.lid_of(two), two.lid_of(one)) == (two.lid, one.lid)
    one.adapter.unplug()
    wait_until(lambda: not any("infiniband" in file for file in one.descriptors(one.daemon.pid)), "its release")
