"""Socket activation, notices, and client connections that outlive a restart."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest
from daemon_tools import ACMD, HERE, QOS_POLICY, Librdmacm, spawn_through, wait_asleep
from harness import acm, sa, wait_until
from service_manager import ServiceManager, hung_up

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
    manager.start()
    manager.host.wait_joined()
    return manager


def test_the_units_are_valid_and_confined(tmp_path):
    # systemd looks for the programs, and for the targets that every unit depends on.
    shutil.copytree("/lib/systemd/system", tmp_path / "usr/lib/systemd/system", symlinks=True,
                    ignore=lambda _, names: [name for name in names if not name.endswith(".target")])
    units = [shutil.copy(UNITS / name, tmp_path / "usr/lib/systemd/system") for name in ("acmd.service", "acmd.socket")]
    for program in ("usr/sbin/acmd", "usr/bin/acmctl"):
        (tmp_path / program).parent.mkdir()
        (tmp_path / program).touch(0o755)
    for words in (["verify", "--man=no", f"--root={tmp_path}", *units],
                  ["security", "--offline=yes", "--threshold=30", units[0]]):
        result = subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, timeout=60)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout


def test_the_service_sees_the_hosts_own_name_network_users_and_devices():
    settings = set(re.findall(r"^(\w+)=", (UNITS / "acmd.service").read_text(), re.MULTILINE))
    assert settings & {"ProtectHostname", "PrivateNetwork", "PrivateUsers", "PrivateDevices"} == set()


@pytest.mark.parametrize("order", [1, -1])
def test_socket_activation_in_either_order(make_lab, order):
    lab = make_lab(qos=QOS_POLICY)
    one, two = lab.hosts[:2]
    two.start_acmd()
    flags = ["--listen=/run/ibacm-unix.sock", "--listen=/run/ibacm.sock"][::order]
    # It passes on only the variables that it is told to, and the lab's adapter needs its own.
    script = 'exec systemd-socket-activate $(env | grep -Eo "^(ACMLAB\\w*|LD_PRELOAD)" | sed "s/^/-E /") "$@"'
    daemon = spawn_through(one, "sh", "-c", script, "sh", *flags, ACMD, "--systemd")
    daemon.wait_for(lambda: daemon.log().count("Listening on") == 2, "listening")
    with one.client() as tool, one.client("ibacm.sock") as librdmacm:
        assert tool.resolve(two.ipv4).path == lab.sa_path(one, two)
        assert librdmacm.resolve(two.ipv4).status == acm.ENODATA
    assert not (one.log_dir / "ibacm.log").exists()
    assert daemon.stop() == 0
    assert (one.run_dir / "ibacm.sock").is_socket()


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_netlink_socket_goes_to_the_kernel_service_from_any_place(lab, manage, place):
    manager = manage(lab.host("node1"))
    netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_USERSOCK)
    manager.sockets.insert(place, netlink)
    daemon = manager.start()
    assert os.stat(f"/proc/{daemon.pid}/fd/{3 + place}").st_ino == os.fstat(netlink.fileno()).st_ino
    assert manager.host.resolve("node1").status == acm.OK


def test_a_descriptor_of_the_wrong_kind_stops_the_start(lab, manage):
    manager = manage(lab.host("node1"))
    manager.sockets.append(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    daemon = manager.spawn()
    assert daemon.wait() == 1 and "descriptor 5" in daemon.log()


def test_with_stocks_socket_and_link_librdmacm_is_still_known(make_lab, manage):
    lab = make_lab(qos=QOS_POLICY)
    (two,) = lab.start_acmd("node2")
    manager = manage(lab.host("node1"), ["ibacm-unix.sock"])
    (manager.host.run_dir / "ibacm.sock").symlink_to("ibacm-unix.sock")
    manager.start()
    assert manager.host.resolve("node2").status == acm.OK
    assert Librdmacm(manager.host).route(two.ipv4) is None


def test_acme_plus_kernel_only_holds_although_systemd_made_the_socket(lab, manage):
    one = lab.host("node1")
    one.write_config({"acme_plus_kernel_only": "yes"})
    manage(one).start()
    assert Librdmacm(one).route(one.ipv4) is None
    assert one.resolve(one.ipv4).status == acm.OK


def test_notices_follow_start_reload_and_stop(manager):
    for count, options in ((3, "retries 1\n"), (5, "retries many\n")):
        manager.host.write_config(options)
        manager.host.daemon.signal(signal.SIGHUP)
        wait_until(lambda: len(manager.states) == count)
    manager.stop()
    assert manager.states == ["READY", "RELOADING", "READY", "RELOADING", "READY", "STOPPING"]


def test_the_journal_gets_priorities_and_no_time(lab):
    one = lab.host("node1")
    one.write_config("retrys 3\n")
    daemon = spawn_through(one, "sh", "-c", 'JOURNAL_STREAM=$(stat -Lc %d:%i /dev/stderr) exec "$0" --systemd', ACMD)
    daemon.wait_for_log("^<6>ready for clients$")
    assert re.search("^<4>/etc/rdma/ibacm_opts.cfg:1", daemon.log(), re.MULTILINE)


def test_librdmacm_lives_through_restarts(lab, manager):
    one, two = lab.hosts[:2]
    program = Librdmacm(one)
    assert program.route(two.ipv4) == lab.sa_path(one, two)
    for _ in range(2):
        manager.stop()
        program.ask(two.ipv4)
        manager.start()
        assert program.answer() == lab.sa_path(one, two)
        assert manager.store == []


@pytest.mark.parametrize("end", ["stop", "crash"])
def test_a_plain_stop_or_a_crash_still_kills_it(lab, manager, end):
    program = Librdmacm(manager.host)
    assert program.route(manager.host.ipv4)
    if end == "stop":
        manager.stop()
        manager.release()
    else:
        manager.host.daemon.kill()
    manager.start()
    program.ask(manager.host.ipv4)
    assert program.process.wait() == -signal.SIGPIPE


def test_a_failed_start_leaves_the_connections_in_the_store(manager):
    with manager.host.client() as client:
        client.counters()
        manager.stop()
        manager.host.write_config("retries many\n")
        assert manager.spawn().wait() == 1
        manager.host.write_config("")
        manager.start()
        assert client.resolve("node1").status == acm.OK


def test_requests_already_read_are_answered_before_the_hand_over(manager):
    with manager.host.client() as client:
        client.send(acm.resolve_request("ghost", tid=1) + acm.resolve_request("node2", tid=2))
        client.send(acm.message(acm.COUNTERS, tid=3))
        replies = [client.receive()]
        manager.stop()
        replies += [client.receive(), client.receive()]
    statuses = {reply.tid: reply.status for reply in replies}
    assert statuses[1] == acm.ENOTCONN and statuses.keys() == {1, 2, 3}


def test_half_a_request_and_unwritten_replies_pass_to_the_next_process(manager):
    one = manager.host
    request = acm.resolve_request("node1", tid=77)
    count = 1500  # Their replies fill the socket and the daemon's queue, and the last are not read at all.
    with one.client() as halting, one.client() as deaf:
        halting.send(request[:30])
        deaf.send(b"".join(acm.resolve_request("node1", tid=tid) for tid in range(count)))
        one.resolve("node1")
        wait_asleep(one.daemon.pid)
        for _ in range(2):
            manager.stop()
            assert "backlog" in dict(manager.store)
            manager.start()
        halting.send(request[30:])
        reply = halting.receive()
        assert (reply.tid, reply.status) == (77, acm.OK)
        replies = [deaf.receive() for _ in range(count)]
    assert [(reply.tid, reply.status) for reply in replies] == [(tid, acm.OK) for tid in range(count)]


def test_the_store_gets_every_open_connection_and_no_closed_one(make_lab, manage):
    lab = make_lab(qos=QOS_POLICY)
    (two,) = lab.start_acmd("node2")
    manager = manage(lab.host("node1"))
    manager.start()
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(manager.host.client("ibacm.sock")) for _ in range(300)]
        for client in clients[:20]:
            client.send(acm.resolve_request("ghost", hint=sa.Path(service_id=1)))
            client.counters()
            client.close()
        manager.stop()
        assert len(manager.store) == 280 and not any(hung_up(fd) for _, fd in manager.store)
        manager.start()
        # They are still known to be librdmacm's.
        assert {client.resolve(two.ipv4).status for client in clients[20:]} == {acm.ENODATA}
