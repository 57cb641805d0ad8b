"""A program on librdmacm's socket outlives whatever befalls the daemon."""

import contextlib
import os
import signal

import pytest
from daemon_tools import ACMD, ON_SOCKET, status_field, wait_asleep
from group_member import GROUP, Member, at_sa
from harness import acm, wait_until
from jobs import Job, keeper_has_caller, keeper_of, kill_keepers, spare_of, status_of, wait_gone

MODES = pytest.mark.parametrize("mode", ["unix", "loop"])
ENDS = pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])


def served_job(lab):
    one = lab.host("node1")
    job = Job(one)
    assert job.route(one.ipv4).dlid == one.lid
    return job


def nobody_beside(host):
    return host.ipv4.rpartition(".")[0] + ".222"


@MODES
@ENDS
def test_jobs_survive_idle_waiting_or_not_yet_accepted(lab, mode, end):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET | {"server_mode": mode})
    keeper = keeper_of(one.daemon)
    idle, waiting, unaccepted = served_job(lab), served_job(lab), Job(one)
    waiting.start_waiting(nobody_beside(one))
    one.daemon.signal(signal.SIGSTOP)
    unaccepted.ask(nobody_beside(one))
    wait_until(lambda: any(line.split()[2] == "1" for line in one.run("ss", "-Hlxt").stdout.splitlines()))
    one.daemon.signal(end)
    one.daemon.signal(signal.SIGCONT)
    one.daemon.wait()

    assert waiting.answer() is None and unaccepted.answer() is None
    for job in (idle, waiting, unaccepted):
        assert job.carries_on_alone(one.ipv4) and job.finish() == 0
    wait_gone(keeper)
    assert not {path.name for path in one.run_dir.iterdir()} & {"ibacm.sock", "ibacm.port", "acmd-keeper.sock"}


@MODES
def test_a_job_is_still_served_after_restarts_and_a_start_that_fails(lab, mode):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET | {"server_mode": mode})
    job = served_job(lab)
    first_keeper = keeper_of(one.daemon)
    assert one.daemon.stop() == 0
    one.start_acmd()
    wait_gone(first_keeper)
    assert job.route(one.ipv4).dlid == one.lid

    assert one.daemon.stop() == 0
    one.write_config("retries many\n")
    assert one.run(ACMD, check=False).returncode == 1
    assert job.route(one.ipv4) is None
    one.start_acmd(ON_SOCKET | {"server_mode": mode})
    assert job.route(one.ipv4).dlid == one.lid


@pytest.mark.parametrize("obstacle", ["ibacm.pid", "ibacm.sock", "acmd/mcast.sock", "acmd/control.sock"])
def test_starts_that_fail_after_taking_over_leave_jobs_and_members_to_the_next(lab, obstacle):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    job = served_job(lab)
    with contextlib.closing(Member(one)) as member:
        member.join(GROUP)
        assert one.daemon.stop() == 0
        (one.run_dir / obstacle).unlink(missing_ok=True)
        (one.run_dir / obstacle).mkdir()
        for _ in range(2):
            assert obstacle in one.run(ACMD, check=False).stderr
            assert job.route(one.ipv4) is None
        (one.run_dir / obstacle).rmdir()
        assert "took over 1 members" in one.start_acmd().log()
        assert job.route(one.ipv4).dlid == one.lid
        assert one.gid in at_sa(one)


def test_a_start_right_after_a_crash_waits_for_the_keeper_and_keeps_its_jobs_alive(lab):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    job = served_job(lab)
    keeper = keeper_of(one.daemon)
    os.kill(keeper, signal.SIGSTOP)  # It still holds the lock and the sockets.
    try:
        one.daemon.kill()
        daemon = one.start_acmd(wait=False)
        daemon.wait_for(lambda: keeper_has_caller(one), "calling on the keeper")
    finally:
        os.kill(keeper, signal.SIGCONT)
    daemon.wait_for_log("ready for clients")
    wait_gone(keeper)
    assert job.carries_on_alone(one.ipv4)
    assert served_job(lab)


def test_a_job_survives_the_way_back_to_ibacm(lab):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    job = served_job(lab)
    assert one.daemon.stop() == 0
    one.start_stock()
    assert job.carries_on_alone(one.ipv4)
    assert served_job(lab)


def test_hundreds_of_connections_pass_on_and_no_closed_one(lab):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(one.client("ibacm.sock")) for _ in range(620)]
        for client in clients[:20]:
            client.close()
        assert one.daemon.stop() == 0
        one.start_acmd().wait_for_log("took over 600 client connections")
        assert {client.resolve(one.ipv4).status for client in clients[20:]} == {acm.OK}


def test_a_second_daemon_takes_nothing_from_a_live_one(lab):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    job = served_job(lab)
    assert "already running" in one.run(ACMD, check=False).stderr
    assert job.route(one.ipv4).dlid == one.lid
    assert (one.run_dir / "acmd-keeper.sock").stat().st_mode & 0o777 == 0o600


@ENDS
def test_a_job_outlives_a_daemon_whose_keeper_was_killed(lab, end):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    job = served_job(lab)
    keeper = keeper_of(one.daemon)
    spare_of(keeper)
    os.kill(keeper, signal.SIGKILL)
    wait_gone(keeper)
    one.daemon.signal(end)
    one.daemon.wait()
    assert job.carries_on_alone(one.ipv4)
    one.start_acmd()
    assert (job.route(one.ipv4) is not None) == (end == signal.SIGTERM)


def test_the_keeper_and_its_spare_replace_each_other_and_end_together(lab):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    job = served_job(lab)
    keeper = keeper_of(one.daemon)
    for _ in range(3):
        first = spare_of(keeper)
        os.kill(first, signal.SIGKILL)
        second = spare_of(keeper, other_than=first)
        os.kill(keeper, signal.SIGKILL)
        keeper = second
    spare = spare_of(keeper)
    assert status_of(one)["findings"] == [] and keeper_of(one.daemon) == keeper
    one.daemon.kill()
    assert job.carries_on_alone(one.ipv4) and job.finish() == 0
    wait_gone(keeper)
    wait_gone(spare)


def test_a_job_outlives_a_keeper_that_is_killed_while_it_holds_the_job(lab):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    job = served_job(lab)
    keeper = keeper_of(one.daemon)
    spare_of(keeper)
    one.daemon.kill()
    assert job.route(one.ipv4) is None
    os.kill(keeper, signal.SIGKILL)
    wait_gone(keeper)
    assert job.carries_on_alone(one.ipv4)


def test_the_keeper_sleeps_heeds_no_signal_and_is_missed_once_killed_with_its_spare(lab):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    keeper = keeper_of(one.daemon)
    spare_of(keeper)
    wait_asleep(keeper)
    wakes = status_field(keeper, "voluntary_ctxt_switches")
    job = served_job(lab)
    assert status_field(keeper, "voluntary_ctxt_switches") == wakes
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        os.kill(keeper, number)
    assert status_of(one)["findings"] == [] and job.route(one.ipv4)
    kill_keepers(one.daemon)
    wait_until(lambda: "rdma-keeper" in str(status_of(one)["findings"]))
