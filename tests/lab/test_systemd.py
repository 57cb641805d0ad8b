"""Socket activation, notices, and client connections that outlive a restart."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest
from daemon_tools import ACMD, HERE, ON_SOCKET, QOS_POLICY, Librdmacm, spawn_through
from harness import acm, wait_until
from jobs import Job, keeper_has_caller, keeper_of
from service_manager import ServiceManager
from test_kernel_requests import PRELOAD, Kernel, netlink_socket_on

UNITS = HERE.parents[1] / "packaging/systemd"


@pytest.fixture
def manage(make_lab):
    """Depends on make_lab so that it is closed first."""
    with contextlib.ExitStack() as stack:
        yield lambda *args: stack.enter_context(contextlib.closing(ServiceManager(*args)))


@pytest.fixture
def manager(lab, manage):
    lab.start_acmd("node2")
    manager = manage(lab.host("node1"))
    manager.host.write_config(ON_SOCKET)
    manager.start()
    manager.host.wait_joined()
    return manager


def test_the_units_are_valid_and_confined(tmp_path):
    # systemd looks for the programs, and for the targets that every unit depends on.
    shutil.copytree("/lib/systemd/system", tmp_path / "usr/lib/systemd/system", symlinks=True,
                    ignore=lambda _, names: [name for name in names if not name.endswith(".target")])
    units = [shutil.copy(UNITS / name, tmp_path / "usr/lib/systemd/system") for name in ("acmd.service", "acmd.socket")]
    for program in ("usr/sbin/acmd", "usr/sbin/acmd-setup", "usr/bin/acmctl"):
        (tmp_path / program).parent.mkdir(exist_ok=True)
        (tmp_path / program).touch(0o755)
    for words in (["verify", "--man=no", f"--root={tmp_path}", *units],
                  ["security", "--offline=yes", "--threshold=30", units[0]]):
        result = subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, timeout=60)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout


def test_the_service_sees_the_hosts_own_name_network_users_and_devices():
    settings = set(re.findall(r"^(\w+)=", (UNITS / "acmd.service").read_text(), re.MULTILINE))
    assert settings & {"ProtectHostname", "PrivateNetwork", "PrivateUsers", "PrivateDevices"} == set()


def test_socket_activation(make_lab):
    lab = make_lab(qos=QOS_POLICY)
    one, two = lab.hosts[:2]
    two.start_acmd()
    one.write_config(ON_SOCKET)
    # It passes on only the variables that it is told to, and the lab's adapter needs its own.
    script = 'exec systemd-socket-activate $(env | grep -Eo "^(ACMLAB\\w*|LD_PRELOAD)" | sed "s/^/-E /") "$@"'
    daemon = spawn_through(one, "sh", "-c", script, "sh", "--listen=/run/ibacm-unix.sock", ACMD, "--systemd")
    daemon.wait_for_log("Listening on")
    assert one.resolve(two.ipv4).path == lab.sa_path(one, two)
    with one.client("ibacm.sock") as librdmacm:
        assert librdmacm.resolve(two.ipv4).status == acm.ENODATA
    assert not (one.log_dir / "ibacm.log").exists()
    assert daemon.stop() == 0
    assert (one.run_dir / "ibacm-unix.sock").is_socket() and not (one.run_dir / "ibacm.sock").exists()


@pytest.mark.parametrize("place", [0, 1])
def test_a_netlink_socket_goes_to_the_kernel_service_from_any_place(lab, manage, place):
    manager = manage(lab.host("node1"))
    kernel, netlink = Kernel(manager.host), netlink_socket_on(manager.host)
    manager.sockets.insert(place, netlink)
    daemon = manager.start(**PRELOAD)
    kernel.take_probe()
    assert os.stat(f"/proc/{daemon.pid}/fd/{3 + place}").st_ino == os.fstat(netlink.fileno()).st_ino
    assert manager.host.resolve("node1").status == acm.OK


def test_a_descriptor_of_the_wrong_kind_stops_the_start(lab, manage):
    manager = manage(lab.host("node1"))
    manager.sockets.append(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    daemon = manager.spawn()
    assert daemon.wait() == 1 and "descriptor 4" in daemon.log()


def test_with_stocks_socket_and_link_librdmacm_is_still_known(make_lab, manage):
    lab = make_lab(qos=QOS_POLICY)
    (two,) = lab.start_acmd("node2")
    manager = manage(lab.host("node1"))
    (manager.host.run_dir / "ibacm.sock").symlink_to("ibacm-unix.sock")
    manager.host.write_config(ON_SOCKET)
    manager.start()
    assert manager.host.resolve("node2").status == acm.OK
    assert Librdmacm(manager.host).route(two.ipv4) is None


def test_acme_plus_kernel_only_holds_although_systemd_made_the_socket(lab, manage):
    one = lab.host("node1")
    one.write_config({"acme_plus_kernel_only": "yes"})
    manage(one, ["ibacm-unix.sock", "ibacm.sock"]).start()
    assert not (one.run_dir / "ibacm.sock").exists()
    assert Librdmacm(one).route(one.ipv4) is None
    assert one.resolve(one.ipv4).status == acm.OK


def test_notices_follow_start_reload_and_stop(manager):
    for count, options in ((3, "retries 1\n"), (5, "retries many\n")):
        manager.host.write_config(options)
        manager.host.daemon.signal(signal.SIGHUP)
        wait_until(lambda: len(manager.states) == count)
    manager.stop()
    assert manager.states == ["READY", "RELOADING", "READY", "RELOADING", "READY", "STOPPING"]


def test_the_watchdog_hears_from_the_daemon_again_and_again(lab, manage):
    manager = manage(lab.host("node1"))
    manager.start(WATCHDOG_USEC="30000")
    wait_until(lambda: manager.states.count("WATCHDOG") >= 3)


def test_the_journal_gets_priorities_and_no_time(lab):
    one = lab.host("node1")
    one.write_config("retrys 3\n")
    daemon = spawn_through(one, "sh", "-c", 'JOURNAL_STREAM=$(stat -Lc %d:%i /dev/stderr) exec "$0" --systemd', ACMD)
    daemon.wait_for_log("^<6>ready for clients$")
    assert daemon.wait_for_log("^<4>/etc/rdma/ibacm_opts.cfg:1")


def test_a_question_that_is_asked_during_a_restart_waits_for_the_next_daemon(lab, manager):
    one, two = lab.hosts[:2]
    job = Job(one)
    assert job.route(two.ipv4) == lab.sa_path(one, two)
    # However slow this machine is, the keeper wakes to find the next daemon calling.
    keeper = keeper_of(one.daemon)
    os.kill(keeper, signal.SIGSTOP)
    try:
        manager.stop()
        job.ask(two.ipv4)
        manager.spawn()
        wait_until(lambda: keeper_has_caller(one))
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert job.answer() == lab.sa_path(one, two)


def test_tools_stay_connected_over_a_restart_unless_they_are_in_the_middle_of_a_request(manager):
    with manager.host.client() as idle, manager.host.client() as halting:
        halting.send(acm.message(acm.COUNTERS) + acm.resolve_request("node1")[:30])
        halting.receive()
        manager.stop()
        assert idle.resolve("node1").status == acm.ENOTCONN
        manager.start()
        assert idle.resolve("node1").status == acm.OK
        assert halting.socket.recv(1) == b""


def test_requests_already_read_are_answered_before_the_hand_over(manager):
    with manager.host.client() as client:
        client.send(acm.resolve_request("ghost", tid=1) + acm.resolve_request("node2", tid=2))
        client.send(acm.message(acm.COUNTERS, tid=3))
        replies = [client.receive()]
        manager.stop()
        replies += [client.receive(), client.receive()]
    statuses = {reply.tid: reply.status for reply in replies}
    assert statuses[1] == acm.ENOTCONN and statuses.keys() == {1, 2, 3}
