"""Starting, reloading and stopping the daemon."""

import os
import signal
import stat
from pathlib import Path

import pytest
from daemon_tools import ACMD, spawn_through
from harness import STOCK_IBACM, acm, clock, peer, sa, wait_until
from resolving import route_file, wait_serving


@pytest.fixture
def one(lab):
    host = lab.host("node1")
    host.up()
    return host


def left_in_run(host):
    """But for the empty folder acmd, which stays for containers that have mounted it."""
    return sorted(path.name for path in host.run_dir.glob("*acm*") if not path.is_dir() or any(path.iterdir()))


def reload(daemon):
    def count():
        return daemon.log().count("reloaded;") + daemon.log().count("the reload failed")

    before = count()
    daemon.signal(signal.SIGHUP)
    daemon.wait_for(lambda: count() > before, "reloading")
    clock.wait_idle()  # The route file is read last.


def test_help_version_and_wrong_usage(one):
    assert "--run-dir" in one.run(ACMD, "--help").stdout
    assert one.run(ACMD, "--version").stdout.startswith("acmd 0.")
    for words in (["--frobnicate"], ["start"], ["-O"], ["--run-dir", ""]):
        result = one.run(ACMD, *words, check=False)
        assert (result.returncode, result.stdout) == (2, "") and "acmd --help" in result.stderr
    for flag in ("--help", "--version", "--check"):
        assert one.run("sh", "-c", f'"$0" {flag} >/dev/full', ACMD, check=False).returncode == 1
    assert left_in_run(one) == []


def test_in_the_background_it_serves_once_the_command_returns(one):
    one.write_config("retrys 3\n", "alias mlx5_0 1 default\n")
    (one.etc_dir / "ibacm_addr.cfg").rename(one.etc_dir / "mine")
    # Its output is a pipe, which would hold us here if the daemon kept it.
    result = one.run("sh", "-c", 'cd /etc/rdma && exec "$0" -A mine', ACMD)
    pid = int((one.run_dir / "ibacm.pid").read_text())
    try:
        assert "ibacm_opts.cfg:1" in result.stderr
        assert one.resolve("alias").status == acm.OK
        assert (os.getsid(pid), Path(f"/proc/{pid}/cwd").readlink()) == (pid, Path("/"))
        (one.etc_dir / "mine").write_text("other mlx5_0 1 default\n")
        os.kill(pid, signal.SIGHUP)
        wait_serving(one, "other")
        assert one.resolve("other", "other").status == acm.OK
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: left_in_run(one) == [])


@pytest.mark.parametrize("flag", ["-D", "-P"])
def test_a_failed_start_reaches_the_terminal_and_leaves_nothing(one, flag):
    def complaint(*words):
        result = one.run(ACMD, flag, *words, check=False)
        assert result.returncode == 1
        return result.stderr

    assert "/nowhere.cfg" in complaint("-O", "/nowhere.cfg")
    assert "/nowhere/ibacm.pid" in complaint("--run-dir", "/nowhere")
    one.write_config("# comment\nroute_prot magic\n")
    assert all(words in complaint() for words in ("ibacm_opts.cfg:2", "magic", "acm"))
    one.write_config("")
    (one.run_dir / "acmd").write_text("")
    assert "/run/acmd" in complaint()
    assert left_in_run(one) == ["acmd"]


def test_check_reads_all_files_and_starts_nothing(one):
    assert "no errors" in one.run(ACMD, "--check").stdout
    one.write_config({"addr_preload": "acm_hosts"}, "lonely\n", hosts="a fe80::1\nb nonsense\n")
    warnings = one.run(ACMD, "--check").stderr
    assert "ibacm_addr.cfg:1" in warnings and "ibacm_hosts.data:2" in warnings
    one.write_config({"timeout": "soon"})
    assert one.run(ACMD, "--check", check=False).returncode == 1
    assert left_in_run(one) == [] and not (one.log_dir / "ibacm.log").exists()


def test_one_daemon_at_a_time(one):
    first = one.start_acmd()
    second = one.run(ACMD, check=False)
    assert second.returncode == 1 and f"already running as process {first.pid}" in second.stderr
    assert one.run(STOCK_IBACM, "-P", check=False).returncode != 0
    one.write_config({"lock_file": "/run/another.pid"})
    third = one.run(ACMD, check=False)
    assert third.returncode == 1 and "another daemon answers" in third.stderr
    assert one.resolve("node1").status == acm.OK
    assert (one.run_dir / "ibacm.pid").read_text() == f"{first.pid}\n"


def test_it_yields_to_stock_and_takes_over_what_stock_leaves(one):
    stock = one.start_stock()
    assert "already running" in one.run(ACMD, check=False).stderr
    stock.kill()
    assert (one.run_dir / "ibacm.sock").is_symlink()
    one.start_acmd({"librdmacm": "socket"}).kill()
    one.start_acmd()
    assert not (one.run_dir / "ibacm.sock").is_symlink()
    with one.client("ibacm.sock") as client:
        assert client.resolve("node1").status == acm.OK


def test_the_original_place_of_the_lock_file_works(one):
    daemon = one.start_acmd({"lock_file": "/var/lock/ibacm.pid"})
    assert (one.run_dir / "lock/ibacm.pid").read_text() == f"{daemon.pid}\n"


def test_run_dir_moves_the_sockets_and_the_lock(one):
    (one.run_dir / "other").mkdir()
    one.start_acmd(args=["--run-dir", "/run/other"], wait=False).wait_for_log("ready for clients")
    assert left_in_run(one) == []
    assert (one.run_dir / "other/ibacm.pid").exists()
    with one.client("other/ibacm-unix.sock") as client:
        assert client.resolve("node1").status == acm.OK


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_answers_leaves_the_group_and_cleans_up(lab, one, number):
    daemon = one.start_acmd({"server_mode": "loop", "timeout": 60000})
    assert len(lab.sa_members(peer.group())) == 1
    with one.client() as client:
        client.send(acm.resolve_request("ghost", tid=9))
        client.counters()
        daemon.signal(number)
        reply = client.receive()
    assert (reply.tid, reply.status) == (9, acm.ENOTCONN)
    assert daemon.wait() == 0
    assert one.gid not in [member.port_gid for member in lab.sa_members()]
    assert left_in_run(one) == []


def test_it_stops_although_the_sa_is_silent(lab, one):
    daemon = one.start_acmd()
    lab.drop("sa")
    assert daemon.stop() == 0


@pytest.mark.parametrize("umask", ["000", "077"])
def test_modes_are_safe_and_usable_under_any_umask(one, umask):
    one.write_config({"server_mode": "loop"})
    spawn_through(one, "sh", "-c", f'umask {umask}; exec "$0" -P', ACMD).wait_for_log("ready for clients")
    modes = {path.name: path.lstat().st_mode for path in (*one.run_dir.glob("*acm*"), one.log_dir / "ibacm.log")}
    assert [name for name, mode in modes.items() if mode & 0o002 and (stat.S_ISREG(mode) or stat.S_ISDIR(mode))] == []
    assert [stat.S_IMODE(modes[name]) for name in ("ibacm.sock", "ibacm-unix.sock", "ibacm-tcp.port", "acmd")] == [
        0o666, 0o666, 0o644, 0o755]


def test_a_link_in_place_of_the_log_is_not_followed(one):
    (one.run_dir / "precious").write_text("precious")
    (one.log_dir / "mine.log").symlink_to("/run/precious")
    daemon = one.start_acmd({"log_file": "/var/log/mine.log"})
    daemon.wait_for_log("ready for clients")
    assert daemon.logged("symbolic link")
    assert (one.run_dir / "precious").read_text() == "precious"


@pytest.mark.parametrize("stream, redirection", [("stdout", "2>/dev/null"), ("stderr", ">/dev/null")])
def test_the_log_can_go_to_a_standard_stream(one, stream, redirection):
    one.write_config({"log_file": stream})
    daemon = spawn_through(one, "sh", "-c", f'exec "$0" -P <&- {redirection}', ACMD)
    daemon.wait_for_log(r"^\d{4}-\d\d-\d\dT\S+ ready for clients$")
    assert not (one.log_dir / "ibacm.log").exists()


def test_sighup_reopens_the_log(one):
    daemon = one.start_acmd()
    log = one.log_dir / "ibacm.log"
    rotated = log.rename(one.log_dir / "ibacm.log.1")
    reload(daemon)
    assert "reloaded" in log.read_text() and "reloaded" not in rotated.read_text()


def test_a_reload_takes_up_changes_and_names_those_that_need_a_restart(one):
    daemon = one.start_acmd(addresses="old mlx5_0 1 default\n")
    with one.client() as client:
        one.write_config({"retries": 5, "server_mode": "loop"}, "new mlx5_0 1 default\n")
        reload(daemon)
        assert (client.resolve("new", "new").status, client.resolve("new", "old").status) == (acm.OK, acm.ESRCADDR)
    assert daemon.logged("changed: retries\n") and daemon.logged("until a restart: server_mode\n")
    assert not (one.run_dir / "ibacm.port").exists()


def test_a_reload_takes_up_a_new_host_name(one):
    # Each program in the lab has a host name of its own, which only its relatives can change.
    script = 'exec 3<&0; (read -r _ <&3 && hostname renamed && kill -HUP $$) & exec "$0" -P'
    daemon = spawn_through(one, "sh", "-c", script, ACMD)
    daemon.wait_for_log("ready for clients")
    daemon.popen.stdin.write(b"\n")
    daemon.popen.stdin.flush()
    daemon.wait_for_log("reloaded")
    assert [one.resolve("renamed", source).status for source in ("renamed", "node1")] == [acm.OK, acm.ESRCADDR]


def test_signals_work_although_the_parent_had_blocked_them(one):
    daemon = spawn_through(one, "env", "--block-signal", ACMD, "-P")
    daemon.wait_for_log("ready for clients")
    reload(daemon)
    assert daemon.stop() == 0


def test_a_bad_file_leaves_the_running_configuration(one):
    daemon = one.start_acmd(addresses="old mlx5_0 1 default\n")
    one.write_config({"retries": "many"}, "new mlx5_0 1 default\n")
    reload(daemon)
    assert daemon.logged("ibacm_opts.cfg:1")
    assert (one.resolve("old", "old").status, one.resolve("old", "new").status) == (acm.OK, acm.ESRCADDR)


def test_the_last_of_many_reloads_counts_and_a_stop_may_follow_at_once(one):
    daemon = one.start_acmd()
    for number in range(30):
        (one.etc_dir / "draft").write_text(f"name{number} mlx5_0 1 default\n")
        (one.etc_dir / "draft").rename(one.etc_dir / "ibacm_addr.cfg")
        daemon.signal(signal.SIGHUP)
    wait_serving(one, "name29")
    assert one.resolve("name29", "name29").status == acm.OK
    daemon.signal(signal.SIGHUP)
    assert daemon.stop() == 0


def test_the_hosts_file_is_in_force_from_the_first_request_and_follows_reloads(lab, one):
    two, three = lab.hosts[1:3]
    one.write_config(hosts=f"far {two.gid}\nbroken\n")
    daemon = one.start_acmd({"addr_preload": "acm_hosts"}, joined=False)
    assert one.resolve("far").path == lab.sa_path(one, two)
    assert daemon.logged("ibacm_hosts.data:2")
    one.write_config(hosts=f"far {three.gid}\n")
    reload(daemon)
    assert one.resolve("far").path == lab.sa_path(one, three)
    (one.etc_dir / "ibacm_hosts.data").unlink()
    reload(daemon)
    assert one.resolve("far").path == lab.sa_path(one, three)


def test_routes_are_preloaded_when_the_port_comes_up_and_at_a_reload(lab, one):
    port = one.port
    checked, *others = (host.port for host in lab.hosts[1:])

    def write_routes(*far):
        one.write_config(routes=route_file((port.guid, port.lid), [(each.guid, each.lid) for each in far]))

    def path_queries_for(*far):
        lab.reset_stats()
        assert [one.resolve(sa.Path(dgid=each.gid)).path for each in far] == [lab.sa_path(one, each) for each in far]
        return lab.stats().sa("PathRecord")

    write_routes(checked, others[0])
    lab.unplug(one)
    daemon = one.start_acmd({"route_preload": "opensm_full_v1"})
    lab.replug(one)
    daemon.wait_for_log("preloading 2 routes")
    assert path_queries_for(checked, others[0]) == 1
    write_routes(checked, *others)
    reload(daemon)
    assert path_queries_for(checked, *others) == 1


def test_a_route_file_of_another_fabric_is_reported_and_not_used(lab, one):
    two = lab.host("node2")
    one.write_config(routes=route_file((one.port.guid, 999), [(two.port.guid, two.lid)], sl=5))
    daemon = one.start_acmd({"route_preload": "opensm_full_v1"})
    daemon.wait_for_log("the route file is not used")
    assert daemon.logged("ibacm_route.data")
    assert one.resolve(sa.Path(dgid=two.gid)).path == lab.sa_path(one, two)
