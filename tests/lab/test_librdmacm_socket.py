"""No answer on librdmacm's socket passes for another question's, and none keeps it waiting."""

import signal

import pytest
from daemon_tools import ON_SOCKET
from harness import acm, clock, sa, wait_until
from jobs import Job, open_questions

LET_GO = "goes through the kernel from now on: "


def start(lab, **options):
    """node1 and a job on it know the path to node3, and not that to node2."""
    one, two, three = lab.start_acmd("node1", "node2", "node3", options=ON_SOCKET | options)
    job = Job(one)
    assert job.route(three.ipv4) == lab.sa_path(one, three)
    return job, one, two, three


def ask_and_give_up(job, daemon, address):
    """A signal ends the wait. The daemon is left stopped, with the question unread."""
    daemon.signal(signal.SIGSTOP)
    job.ask(address)
    job.interrupt_until_answered()


@pytest.mark.parametrize("mode", ["unix", "loop"])
def test_a_question_that_follows_an_interrupted_one_does_not_get_its_answer(lab, mode):
    job, one, two, three = start(lab, server_mode=mode)
    ask_and_give_up(job, one.daemon, three.ipv4)
    job.ask(two.ipv4)
    both = str(2 * len(acm.resolve_request(two.ipv4)))
    wait_until(lambda: any(line.split()[2] == both for line in one.run("ss", "-Hxt").stdout.splitlines()))
    one.daemon.signal(signal.SIGCONT)
    assert job.answer() is None
    one.daemon.wait_for_log(LET_GO + "it asked again")
    assert job.carries_on_alone(three.ipv4)


def test_a_second_question_while_one_is_open_ends_both(lab):
    (one,) = lab.start_acmd("node1", options=ON_SOCKET)
    with one.client("ibacm.sock") as client:
        client.send(acm.resolve_request("ghost"))
        assert open_questions(one) == 1
        client.send(acm.resolve_request(one.ipv4))
        assert client.socket.recv(999) == b""
        assert open_questions(one) == 0


def wait_until_refused(host):
    """And for longer than a waiting program takes to read that."""
    clock.sleep(2.5)
    assert 'reason="client_too_slow"} 1' in host.run("acmctl", "metrics").stdout


def test_an_answer_that_nobody_waited_for_does_not_pass_for_the_next(lab):
    job, one, two, three = start(lab)
    ask_and_give_up(job, one.daemon, two.ipv4)
    one.daemon.signal(signal.SIGCONT)
    wait_until_refused(one)
    for host in (three, one, two, three):
        assert job.route(host.ipv4) in (None, lab.sa_path(one, host))
    assert job.carries_on_alone(three.ipv4)


def test_a_job_that_is_suspended_while_it_waits_keeps_its_connection(lab):
    job, one, two, three = start(lab, timeout=600000)
    lab.drop("to-sa", attribute="PathRecord")
    job.start_waiting(two.ipv4)
    job.process.signal(signal.SIGSTOP)
    lab.heal()
    wait_until_refused(one)
    job.process.signal(signal.SIGCONT)
    assert job.answer() is None
    for host in (three, two, three):
        assert job.route(host.ipv4) == lab.sa_path(one, host)


@pytest.mark.parametrize("cached", [True, False], ids=["hit", "miss"])
def test_a_late_answer_does_not_pass_for_a_question_that_follows_it_at_once(lab, cached):
    job, one, two, three = start(lab)
    with one.client() as tool:
        ask_and_give_up(job, one.daemon, three.ipv4 if cached else two.ipv4)
        one.daemon.signal(signal.SIGCONT)
        for _ in range(2):  # The second is read in a later turn than the job's question, which has its answer by then.
            assert tool.resolve(two.ipv4).status == acm.OK
    assert job.route(one.ipv4) is None
    assert job.carries_on_alone(one.ipv4)


def test_a_connection_that_a_forked_child_uses_is_let_go(lab):
    job, one, _, three = start(lab)
    assert job.route("fork " + three.ipv4) is None
    one.daemon.wait_for_log(LET_GO + "another process")
    assert job.carries_on_alone(three.ipv4)
    assert Job(one).route(three.ipv4) == lab.sa_path(one, three)


def test_it_is_refused_long_before_a_silent_sa_is_given_up(lab):
    job, one, two, three = start(lab, timeout=600000)
    lab.drop("to-sa", attribute="PathRecord")
    assert job.route(two.ipv4) is None
    assert open_questions(one) == 0
    assert 'reason="client_too_slow"} 1' in one.run("acmctl", "metrics").stdout
    assert job.route(three.ipv4) == lab.sa_path(one, three)


def test_the_questions_of_a_closed_connection_end_with_it(lab):
    (one,) = lab.start_acmd("node1", options={"timeout": 600000})
    lab.drop("to-sa", attribute="PathRecord")
    with one.client() as client:
        for lid in range(100, 110):
            client.send(acm.resolve_request(sa.Path(dlid=lid)))
        client.counters()
        assert open_questions(one) == 10
    assert open_questions(one) == 0
