"""Memberships across restarts, failovers and ports that come and go, against OpenSM."""

import contextlib
import signal
import sys

import libacmd as lib
import pytest
from harness import Topology, sa, wait_until
from group_member import ACMCTL, FULL, GROUP, GUEST, SEND_ONLY, SEND_ONLY_FULL, Member, at_sa, listed, traffic

CREATE = {"given": lib.GIVEN_TO_CREATE, "pkey": 0xFFFF, "qkey": 7}
ends = pytest.mark.parametrize("end", ["stop", "kill"])


@pytest.fixture
def held():
    """Closes what it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


def join(host, *words):
    holder = host.spawn(ACMCTL, "mcast", "join", *words)
    holder.wait_for_log("^joined")
    return holder


def refusal(host, *words):
    result = host.run(ACMCTL, "mcast", "join", *words, "--", "true", check=False)
    assert result.returncode != 0
    return result.stderr


def two_adapters(make_lab, second="4xQDR"):
    lab = make_lab(topology=Topology().add("a", "4xQDR").add("a", second, device="mlx5_1"))
    return lab, lab.host("a"), *lab.host("a").ports


@ends
def test_a_restart_keeps_what_has_a_member_and_leaves_the_rest(lab, held, end):
    one, two = lab.start_acmd("node1", "node2")
    idle, raw, gone = held(lib.Client(one)), held(Member(one)), Member(one)
    group = idle.join(mgid=GROUP, **CREATE).group
    assert held(lib.Client(two)).join(mgid=GROUP, join_state=SEND_ONLY).status == lib.OK
    left = idle.join(mgid="ff15::2", **CREATE)
    raw.join("ff15::3")
    for number in range(300):
        gone.join(f"ff15::1:{number:x}")

    getattr(one.daemon, end)()
    assert raw.socket.recv(256) == b""
    gone.close()
    idle.leave(left)
    one.start_acmd()

    def groups():
        return {record.mgid for record in lab.sa_members() if record.join_state and "4001" not in record.mgid}

    wait_until(lambda: groups() <= {GROUP, "ff15::3"}, "the clean-up")
    assert groups() == {GROUP, "ff15::3"}
    assert at_sa(one) == {one.gid: FULL, two.gid: SEND_ONLY}
    assert lab.sa_members(GROUP)[0].mlid == group.mlid

    # Neither has made a call since, and yet they are rejoined.
    lab.sm("failover")
    wait_until(lambda: one.gid in at_sa(one) and at_sa(one, "ff15::3"), "the rejoins")
    raw.close()
    wait_until(lambda: not at_sa(one, "ff15::3"), "the leave")
    assert [idle.next().kind, idle.next().kind] == [lib.INTERRUPTED, lib.CHANGED]
    wait_until(lambda: len(listed(one)["members"]) == 1, "the old connection to close")
    idle.leave(idle.join(mgid=GROUP))
    assert one.gid in at_sa(one)


@ends
def test_a_program_that_waits_for_the_next_daemon_stays_in_its_group(lab, end):
    one, two = lab.start_acmd("node1", "node2")
    receiver, sender = join(one, "--create", GROUP), join(two, "--state", "send-only", GROUP)
    lab.reset_stats()
    getattr(one.daemon, end)()
    receiver.wait_for_log("^interrupted")
    one.start_acmd()
    receiver.wait_for_log("^rejoined")
    assert at_sa(one) == {one.gid: FULL, two.gid: SEND_ONLY} and len(sender.log().splitlines()) == 1
    assert traffic(one)[1] == (end == "stop")  # That is for the daemon's own group.

    assert receiver.stop() == 0
    wait_until(lambda: not at_sa(one), "the leave")
    assert one.daemon.stop() == 0
    assert not (one.run_dir / "acmd/mcast.journal").exists()


def harm_journal(host, harm):
    journal = host.run_dir / "acmd/mcast.journal"
    if harm == "gone":
        journal.unlink()
    else:
        journal.write_bytes(b"x" * 300)


harms = pytest.mark.parametrize("harm", ["gone", "damaged"])


@harms
def test_a_journal_that_is_lost_between_daemons_is_restored_while_a_member_lives(lab, held, harm):
    (node,) = lab.start_acmd("node1")
    member = held(Member(node))
    member.join()
    node.daemon.kill()
    harm_journal(node, harm)
    node.start_acmd()
    node.daemon.wait_for_log(f"mcast.journal was {harm}, and is restored")
    assert at_sa(node) == {node.gid: FULL}
    member.close()
    wait_until(lambda: not at_sa(node), "the leave")


@harms
def test_a_journal_that_is_lost_under_the_daemon_is_restored_at_its_stop(lab, harm):
    (node,) = lab.start_acmd("node1")
    with contextlib.closing(Member(node)) as member:
        member.join()
        written = (node.run_dir / "acmd/mcast.journal").read_bytes()
        harm_journal(node, harm)
        assert node.daemon.stop() == 0
    assert f"mcast.journal was {harm}" in node.daemon.log()
    assert (node.run_dir / "acmd/mcast.journal").read_bytes() == written


def test_a_damaged_journal_with_no_copy_gives_a_warning(lab):
    (node,) = lab.start_acmd("node1")
    assert node.daemon.stop() == 0
    (node.run_dir / "acmd").mkdir(exist_ok=True)
    harm_journal(node, "damaged")
    node.start_acmd()
    node.daemon.wait_for_log("mcast.journal has 3 damaged entries")


def test_a_group_ends_with_its_sender_though_the_receiver_left_first(lab):
    (node,) = lab.start_acmd("node1")
    receiver, sender = join(node, "--create", GROUP), join(node, "--state", "send-only-full", GROUP)
    receiver.stop()
    wait_until(lambda: at_sa(node) == {node.gid: SEND_ONLY_FULL}, "the sender's rejoin")
    sender.stop()
    wait_until(lambda: not listed(node), "the leave")
    assert lab.ask_sa(node, sa.Mad.of(sa.GET, sa.Member(mgid=GROUP))).status != 0


FORKER = f"""
import os, socket, sys
member = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
member.connect("/run/acmd/mcast.sock")
member.send(bytes.fromhex("{sa.Mad.of(sa.SET, sa.Member.creating(GROUP, GUEST)).pack().hex()}"))
member.recv(256)
if os.fork() == 0:
    print("forked", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("restart", [False, True])
def test_a_forked_child_does_not_keep_its_dead_parents_group(lab, restart):
    (node,) = lab.start_acmd("node1")
    parent = node.spawn(sys.executable, "-c", FORKER)
    parent.wait_for_log("^forked")
    assert at_sa(node)
    if restart:
        node.daemon.kill()
    parent.kill()
    if restart:
        node.start_acmd()
    wait_until(lambda: not at_sa(node), "the leave")
    parent.popen.stdin.close()


def test_a_pulled_cable_is_an_interruption(lab, held):
    (node,) = lab.start_acmd("node1")
    holder, raw = join(node, "--create", GROUP), held(Member(node))
    raw.join("ff15::2")
    lab.unplug(node)
    holder.wait_for_log(f"^interrupted {GROUP}: port mlx5_0/1 is down")
    report = raw.receive()
    assert (report.method, report.status, report.record(sa.Member).join_state) == (sa.REPORT, sa.BUSY, FULL)
    lab.replug(node)
    holder.wait_for_log("^rejoined")
    assert at_sa(node) == {node.gid: FULL}
    assert raw.receive().status == 0


def test_senders_are_rejoined_or_told_where_their_group_has_ended_elsewhere(lab, held):
    one, two = lab.start_acmd("node1", "node2")
    receiver, sender = held(Member(one)), held(Member(two))
    for mgid in (GROUP, "ff15::2"):
        receiver.join(mgid)
        sender.join(mgid, join_state=SEND_ONLY)
        receiver.leave(mgid)
        wait_until(lambda: not at_sa(one, mgid), "the group to end")
    receiver.join()
    while (report := sender.report()).join_state:
        assert report.mgid == GROUP
    assert report.mgid == "ff15::2"
    wait_until(lambda: at_sa(one) == {one.gid: FULL, two.gid: SEND_ONLY}, "the rejoin")


def test_a_join_takes_a_port_that_has_its_pkey(make_lab):
    lab, host, first, second = two_adapters(make_lab)
    lab.set_partitions(f"Default=0x7fff : ALL=full;\ntenant=0x10 : {second.guid:#x}=full;\n")
    host.start_acmd(joined=False)
    join(host, "--create", "--pkey", "0x8010", GROUP)
    assert (listed(host)["port"], listed(host)["join_state"]) == ("mlx5_1/1", ["full"])

    assert "every active port lacks the P_Key 0x8011" in refusal(host, "--create", "--pkey", "0x8011", "ff15::2")
    on_first = ("--port-gid", first.gid, GROUP)
    assert "port mlx5_0/1 lacks the P_Key 0x8010" in refusal(host, "--pkey", "0x8010", *on_first)
    assert "port mlx5_0/1 lacks the P_Key" in refusal(host, *on_first)


def test_a_refusal_names_the_qkey_or_the_slow_port(make_lab):
    _, host, fast, slow = two_adapters(make_lab, "4xSDR")
    host.start_acmd(joined=False)
    join(host, "--create", "--rate", "40", "--port-gid", fast.gid, GROUP)
    for port in (fast, slow):
        assert "the Q_Key differs: the group has 0x01234567, and the join asks for 0x00000009" in refusal(
            host, "--qkey", "9", "--port-gid", port.gid, GROUP)
    for words in ([GROUP], ["--create", "--rate", "40", "ff15::2"]):
        assert "port mlx5_1/1 is too slow: it has 10 Gb/s" in refusal(host, "--port-gid", slow.gid, *words)


def test_a_rejoin_waits_for_its_own_port(make_lab, held):
    lab, host, _, own = two_adapters(make_lab)
    host.start_acmd()
    holder = join(host, "--create", "--port-gid", own.gid, GROUP)
    host.daemon.stop()
    lab.device("remove", own)
    host.start_acmd()
    assert held(Member(host)).try_join(GROUP, own.gid).status == sa.BUSY
    wait_until(lambda: 'reason="mcast_refused"} 0' not in host.run(ACMCTL, "metrics").stdout, "a try to rejoin")
    assert "rejoined" not in holder.log()
    lab.device("add", own)
    holder.wait_for_log("^rejoined")
    assert at_sa(host) == {own.gid: FULL}


def test_a_gid_that_the_host_lacks_is_an_error_except_on_the_socket(lab, held):
    (node,) = lab.start_acmd("node1")
    assert f"this host has no port with the GID {GUEST}" in refusal(node, "--create", "--port-gid", GUEST, GROUP)
    assert held(lib.Client(node)).join(mgid=GROUP, port_gid=GUEST, **CREATE).status == lib.BAD_SOURCE
    assert not at_sa(node)
    assert held(Member(node)).join(GROUP, GUEST).port_gid == GUEST


def test_new_groups_stay_apart_after_a_failover(lab, held):
    one, two = lab.start_acmd("node1", "node2")
    by_sa = held(Member(one))
    taken = by_sa.join("::", scope=5).mgid
    first = held(lib.Client(one)).join(**CREATE).group.mgid
    one.daemon.signal(signal.SIGSTOP)
    lab.sm("failover")
    second = held(lib.Client(two)).join(**CREATE).group.mgid
    assert held(Member(two)).join("::", scope=5).mgid == taken
    one.daemon.signal(signal.SIGCONT)

    assert by_sa.report().join_state == 0
    wait_until(lambda: one.gid in at_sa(one, first), "the rejoin")
    assert [set(at_sa(one, mgid)) for mgid in (first, second, taken)] == [{one.gid}, {two.gid}, {two.gid}]


def test_a_new_group_whose_answers_are_lost_is_made_once(lab, held):
    (node,) = lab.start_acmd("node1")
    lab.drop("from-sa", count=6, attribute="MCMemberRecord")
    joined = held(lib.Client(node)).join(**CREATE)
    assert joined.status == lib.OK, joined.message
    assert {record.mgid for record in lab.sa_members() if record.qkey == 7} == {joined.group.mgid}


def test_acmctl_passes_signals_on_and_keeps_the_group_until_the_command_ends(lab):
    (node,) = lab.start_acmd("node1")
    numbers = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGALRM,
               signal.SIGXCPU, signal.SIGPIPE, signal.SIGRTMIN, signal.SIGTERM]
    script = f"""
import signal
wanted = {[int(number) for number in numbers]}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("up", flush=True)
for _ in wanted:
    print("got", int(signal.sigwait(wanted)), flush=True)
input()
"""
    job = join(node, "--create", GROUP, "--", sys.executable, "-c", script)
    job.wait_for_log("^up")
    for number in numbers:
        job.signal(number)
        job.wait_for_log(f"^got {int(number)}$")
    assert at_sa(node) == {node.gid: FULL}
    job.popen.communicate(b"\n")
    assert job.wait() == 0
    wait_until(lambda: not at_sa(node), "the leave")
