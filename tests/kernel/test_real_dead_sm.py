"""OpenSM dies, and its host's kernel answers for it with status 0x000C. Or it hangs, and nothing answers."""

import pytest

SHORT_LEASE = {"route_refresh": 0.02}
# The price of outlasting a slow SA: the kernel's own tries begin only once acmd has given up.
LONGEST_WAIT = 10
FAULTS = {"dead": ("kill", "start"), "hung": ("freeze", "thaw")}


@pytest.fixture(params=FAULTS)
def outage(request, fabric):
    """Its beginning and its end."""
    one, two, bare = fabric.hosts
    with one.knowing(bare), two.knowing(bare):
        yield [getattr(fabric.sm, name) for name in FAULTS[request.param]]


def test_a_known_path_outlives_the_sm_and_its_lease(fabric, hosts, outage):
    asker, _, bare = hosts
    asker.start_acmd(SHORT_LEASE)
    route = asker.connect(bare).route
    outage[0]()
    for _ in range(2):
        fabric.pass_time(1.5)
        outcome = asker.connect(bare)
        assert outcome.route == route and outcome.seconds < 2
    asker.stop_acmd()
    assert asker.connect(bare).error.startswith("route")


def test_an_unknown_path_fails_alike_and_is_found_as_soon_as_the_sm_is_back(fabric, hosts, outage):
    asker, _, bare = hosts
    begin, end = outage
    silent = begin == fabric.sm.freeze
    asker.start_acmd()
    begin()
    with_acmd = asker.route(bare.ipv4)
    assert "does not answer" in asker.run("acmctl", "doctor", check=False).stdout
    asker.stop_acmd()
    without = asker.route(bare.ipv4)
    assert with_acmd.error and with_acmd == without
    assert with_acmd.seconds < without.seconds + (LONGEST_WAIT if silent and asker is fabric.hosts[0] else 2.5)

    asker.start_acmd(joined=False)
    assert asker.route(bare.ipv4).error
    end()
    assert fabric.then_without(lambda: asker.connect(bare)).route.dlid == bare.lid


def test_an_sm_that_dies_right_after_its_start_takes_no_path_with_it(fabric):
    one, two, _ = fabric.hosts
    for host in (one, two):
        host.start_acmd()
    assert one.lid_of(two) == two.lid
    fabric.sm.restart()
    fabric.sm.kill()
    assert [one.lid_of(two), one.lid_of(two)] == [two.lid] * 2
