"""A slow SA, dead peers, and ports that move or answer no probe: each with no daemon, and then with acmd."""

import contextlib
import itertools

import pytest
from rig import EVIDENCE_SECONDS, Job
from rig.job import NO_PATH
from rig.parts import BUSYBOX

free_lids = itertools.count(20)
RANKS = 8
MOST_REQUESTS = 8  # For one path from a slow SA, however many ask.
LIBFABRICS_TIME_OUT_MS = 2000


@pytest.fixture
def pair(fabric):
    """An asker that the kernel serves, and a peer with no daemon whose address it knows."""
    asker, peer, _ = fabric.hosts
    with asker.knowing(peer):
        yield asker, peer


def show(what, outcomes, sent):
    print(f"{what}: {[outcome.error or 'ok' for outcome in outcomes]} after "
          f"{[round(outcome.seconds, 2) for outcome in outcomes]} s; {sent.path_requests} requests for paths, "
          f"{sent.other_requests} others, {sent.probes_answered} of {sent.probes} probes answered")


def beside_no_daemon(asker, scenario):
    """The scenario's outcomes and the asker's traffic: with no daemon, and with acmd."""
    without = asker.adapter.counting(scenario)
    show("no daemon", *without)
    asker.start_acmd()
    with_acmd = asker.adapter.counting(scenario)
    show("acmd", *with_acmd)
    return without, with_acmd


def test_a_probe_renews_a_path_and_leaves_nothing_in_a_log(fabric, pair):
    asker, peer = pair
    route = fabric.both_ways(lambda: asker.connect(peer)).route
    log = asker.run(BUSYBOX, "dmesg").stdout
    assert asker.adapter.by_probe(lambda: asker.connect(peer)).route == route
    assert asker.run(BUSYBOX, "dmesg").stdout == log


def test_a_late_answer_is_waited_for_once(pair):
    asker, peer = pair

    def scenario():
        with asker.adapter.with_slow_sa(1800):
            first = asker.connect(peer)
            with asker.adapter.sparing_the_sa() if asker.daemon else contextlib.nullcontext():
                return [first, *(asker.connect(peer) for _ in range(3))]

    (plain, plain_sent), (ours, sent) = beside_no_daemon(asker, scenario)
    assert ours == plain and all(outcome.route for outcome in ours)
    assert [outcome.seconds > 1.5 for outcome in plain + ours] == [True] * 5 + [False] * 3
    assert ours[0].seconds < 2 * 1.8, "it took a second round trip"
    assert sent.path_requests + sent.other_requests <= MOST_REQUESTS < plain_sent.path_requests


def test_all_ranks_outlast_an_sa_that_is_later_than_their_time_out(pair):
    asker, peer = pair

    def scenario():
        with contextlib.ExitStack() as stack:
            ranks = {7100 + number: stack.enter_context(asker.job(LIBFABRICS_TIME_OUT_MS)) for number in range(RANKS)}
            for port in ranks:
                server = stack.enter_context(Job(peer))
                server.send("listen", peer.ipv4, port=port)
                assert not server.receive().error
            with asker.adapter.with_slow_sa(3000):
                for port, rank in ranks.items():
                    rank.send("connect", peer.ipv4, port=port)
                return [rank.receive() for rank in ranks.values()]

    (plain, _), (ours, sent) = beside_no_daemon(asker, scenario)
    assert [outcome.error for outcome in plain] == ["route: ETIMEDOUT"] * RANKS
    assert [outcome.route.dlid for outcome in ours] == [peer.lid] * RANKS
    assert sent.path_requests + sent.other_requests <= MOST_REQUESTS


def test_a_dead_peer_is_refused_and_costs_the_sa_no_more(fabric, pair):
    asker, peer = pair

    def try_again():
        fabric.pass_time(EVIDENCE_SECONDS + 0.2)
        return asker.route(peer.ipv4)

    def scenario():
        alive = asker.route(peer.ipv4)
        with peer.adapter.without_cable():
            fabric.sm.wait_until_gone(peer.adapter)
            return [alive, asker.route(peer.ipv4), *(try_again() for _ in range(3))]

    (plain, plain_sent), (ours, sent) = beside_no_daemon(asker, scenario)
    assert ours == plain and [outcome.error for outcome in ours] == [""] + [NO_PATH] * 4
    assert all(outcome.seconds < 1 for outcome in ours) and sent.path_requests <= plain_sent.path_requests


def test_a_fabric_that_answers_no_probe_is_no_worse_off(fabric, pair):
    asker, peer = pair

    def connect_later():
        fabric.pass_time(EVIDENCE_SECONDS + 0.2)
        return asker.connect(peer)

    with contextlib.ExitStack() as stack:
        for host in fabric.hosts:
            stack.enter_context(host.adapter.ignoring_probes())
        (plain, plain_sent), (ours, sent) = beside_no_daemon(asker, lambda: [connect_later() for _ in range(5)])
    assert ours == plain and all(outcome.route and outcome.seconds < 1 for outcome in ours)
    assert sent.probes > 0 and sent.probes_answered == 0 and sent.path_requests <= plain_sent.path_requests


@pytest.fixture
def registered_again(fabric):
    """An SM that starts quietly knows of no membership."""
    yield
    if fabric.sm.process:
        fabric.sm.kill()
    fabric.sm.start()


@pytest.mark.usefixtures("registered_again")
def test_ipoib_reaches_a_peer_whose_lid_moved_with_no_sign(fabric):
    asker, _, peer = fabric.hosts

    def scenario():
        asker.adapter.restart_ipoib()
        assert asker.ping(peer.ipv4)
        fabric.sm.move_lid(peer.adapter, next(free_lids), quietly=True)
        for host in (asker, peer):
            host.adapter.restart_ipoib()
        return asker.ping(peer.ipv4)

    assert fabric.both_ways(scenario)


@pytest.mark.usefixtures("registered_again")
def test_without_the_sa_a_lid_that_another_port_has_taken_is_not_served(fabric, pair):
    asker, peer = pair
    lid = peer.lid
    asker.start_acmd()
    assert asker.route(peer.ipv4).route.dlid == lid
    fabric.sm.move_lid(peer.adapter, next(free_lids), quietly=True)
    fabric.sm.move_lid(fabric.hosts[2].adapter, lid, quietly=True)
    fabric.sm.kill()
    fabric.pass_time(EVIDENCE_SECONDS + 0.2)
    outcome, sent = asker.adapter.counting(lambda: asker.route(peer.ipv4))
    assert outcome.error.startswith("route") and sent.probes > 0 and sent.probes_answered == 0
