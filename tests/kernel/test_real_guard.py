"""What a daemon that hangs, stops or dies costs the kernel, and how long the kernel waits for one that works."""

import contextlib
import signal

import pytest
from rig.guest import wait_until
from rig.parts import BUSYBOX

FABRIC = {"adapters": (1, 1)}
MOST = 0.3  # Seconds on the guest's clock.
KERNELS_DEFAULT = 2.0
ATF_COM = 2  # An ARP entry is complete.
# With these the daemon does not send a request again while a test runs, so each further one is the kernel's.
PATIENT = {"timeout": 600_000, "retries": 0}


def route(fabric):
    """By GID, so that IPoIB asks for nothing."""
    one, two = fabric.hosts
    with fabric.steady_clock():
        outcome = one.route(two.gid, source=one.gid, pkey=0xFFFF)
    assert outcome.route.dlid == two.lid
    return outcome.seconds


def ask(job, fabric):
    one, two = fabric.hosts
    job.send("route", two.gid, source=one.gid, pkey=0xFFFF)


@contextlib.contextmanager
def path_requests(host, count):
    before = host.adapter.counters()
    yield
    assert (host.adapter.counters() - before).path_requests == count


@pytest.fixture(params=["alone", "systemd"])
def daemon(request, fabric):
    """The PID of node0's daemon, as node0's programs see it."""
    one = fabric.hosts[0]
    if request.param == "alone":
        daemon = one.start_acmd(PATIENT)
        daemon.killed = True  # The test may do that.
        return daemon.pid
    systemd = one.boot_systemd()
    one.write_config({**PATIENT, "audit_interval": -1})
    one.write("/run/units/acmd.service.d/site.conf", "[Service]\nRestart=no\n")
    systemd.systemctl("daemon-reload")
    systemd.systemctl("start", "acmd")
    one.wait_for_acmd()
    return int(systemd.show("MainPID"))


def kill(host, name, *pids):
    host.run(BUSYBOX, "kill", f"-{name}", *pids)


def wait_gone(host, pid):
    wait_until(lambda: not host.exists(f"/proc/{pid}/exe"), "the end of the process")


def family(host, pid):
    """The daemon, its keeper and the spare."""
    children = host.read(f"/proc/{pid}/task/{pid}/children").split()
    return [pid, *(each for child in children for each in family(host, int(child)))]


@pytest.mark.parametrize("name", ["STOP", "TERM", "KILL"])
def test_each_request_gets_past_a_daemon_that_does_not_answer(fabric, daemon, name):
    one = fabric.hosts[0]
    kill(one, name, daemon)
    if name != "STOP":
        wait_gone(one, daemon)
    with path_requests(one, 3):
        assert max(route(fabric) for _ in range(3)) < MOST


@pytest.mark.parametrize("name", ["STOP", "KILL"])
def test_a_request_that_the_daemon_has_read_gets_past_it_too(fabric, daemon, name, request):
    """One script times it, since the guest's clock runs on between two commands of the test.

    The daemon stops before the SA is back, so that it cannot answer. It dies after, as the kernel then asks at once.
    """
    one, two = fabric.hosts
    request.addfinalizer(lambda: one.adapter.lose_requests(0))
    with one.job() as job:
        one.adapter.lose_requests(1000)
        ask(job, fabric)
        fabric.pass_time(KERNELS_DEFAULT + 0.5)
        assert one.acmctl("status")["open_questions"] == 1
        lost = one.adapter.counters().lost
        with fabric.steady_clock():
            one.run(BUSYBOX, "sh", "-ec", f"""
                kill -STOP {daemon}
                echo {one.adapter.number} lose-requests 0 >/sys/module/kport/parameters/control
                kill -{name} {daemon}
                sleep {MOST}
                echo {one.adapter.number} lose-requests 1000 >/sys/module/kport/parameters/control""")
        assert job.receive().route.dlid == two.lid and lost > 0


def test_a_host_answers_arp_in_time_although_daemon_and_keeper_are_frozen(fabric):
    one, two = fabric.hosts
    pids = family(one, one.start_acmd().pid)
    assert len(pids) == 3
    one.ip("link set ib0 down", "link set ib0 up")
    one.adapter.wait_for_carrier()
    fabric.forget_neighbours()
    kill(one, "STOP", *pids)
    with fabric.steady_clock():
        entry = two.run(BUSYBOX, "sh", "-c", f"""
            ping -c1 -W1 {one.ipv4} >/dev/null &
            sleep {MOST}
            cat /proc/net/arp""").stdout.splitlines()[1].split()
    kill(one, "CONT", *pids)
    assert (entry[0], int(entry[2], 16)) == (one.ipv4, ATF_COM)


def test_all_ranks_wait_for_a_slow_sa_and_a_hang_after_that_costs_no_more(fabric):
    one, two = fabric.hosts
    daemon = one.start_acmd()
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(one.job()) for _ in range(12)]
        before = one.adapter.counters()
        fabric.sm.freeze()
        for rank in ranks:
            ask(rank, fabric)
        wait_until(lambda: one.acmctl("status", check=False)["open_questions"] == len(ranks), "all ranks to ask")
        fabric.pass_time(3)
        fabric.sm.thaw()
        outcomes = [rank.receive() for rank in ranks]
    assert {outcome.route.dlid for outcome in outcomes} == {two.lid}
    assert min(outcome.seconds for outcome in outcomes) > 3
    assert (one.adapter.counters() - before).path_requests <= 8

    daemon.signal(signal.SIGSTOP)
    assert route(fabric) < MOST
    daemon.signal(signal.SIGCONT)


@pytest.mark.parametrize("between", [0, 1], ids=["at once", "after another request"])
def test_a_hang_costs_no_more_after_a_program_has_given_up_on_a_slow_sa(fabric, between):
    """The daemon takes the cancelled request for the last that is pending, while the kernel has none left."""
    one, two = fabric.hosts
    daemon = one.start_acmd()
    with one.job() as patient:
        fabric.sm.freeze()
        ask(patient, fabric)
        wait_until(lambda: one.acmctl("status", check=False)["open_questions"] == 1, "the first rank to ask")
        with one.job() as impatient:
            ask(impatient, fabric)
            wait_until(lambda: one.acmctl("status", check=False)["open_questions"] == 2, "the second rank to ask")
        fabric.pass_time(0.5)
        fabric.sm.thaw()
        assert patient.receive().route.dlid == two.lid
    wait_until(lambda: one.acmctl("status", check=False)["open_questions"] == 0, "the cancelled request's end")
    for _ in range(between):
        route(fabric)

    daemon.signal(signal.SIGSTOP)
    seconds = route(fabric)
    daemon.signal(signal.SIGCONT)
    assert seconds < MOST


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_ibacm_finds_the_kernels_own_time_out_afterwards(fabric, end):
    one = fabric.hosts[0]
    daemon = one.start_acmd()
    pids = family(one, daemon.pid)
    getattr(daemon, end)()
    for pid in pids:
        wait_gone(one, pid)
    one.write_config({"log_file": "stderr"}, f"{one} {one.adapter.name} 1 default\n")
    stock = one.spawn("/usr/sbin/ibacm", "-P")
    wait_until(lambda: one.exists("/run/ibacm-unix.sock") and one.run("ib_acme", "-e", check=False).returncode == 0,
               "ibacm")
    one.run(BUSYBOX, "rm", "/run/ibacm.sock")  # Or librdmacm would wait there for ever.
    stock.signal(signal.SIGSTOP)
    assert route(fabric) >= KERNELS_DEFAULT


def test_the_keeper_sleeps_through_slow_requests_and_hits(fabric):
    one = fabric.hosts[0]
    _, *keepers = family(one, one.start_acmd().pid)

    def wakes():
        return [one.sh(f"grep ctxt_switches /proc/{pid}/status") for pid in keepers]

    before = wakes()
    one.adapter.lose_requests(1)
    route(fabric)
    route(fabric)
    fabric.pass_time(1)
    assert wakes() == before
