"""What all of acmctl's commands share, and those that are about the daemon."""

import os
import re
import signal

import pytest
from acmctl import DENIED, FAILED, NO_DAEMON, OK, USAGE, ctl, ctl_json, events, metric, monitor, on_terminal
from daemon_tools import ACMD
from harness import acm, clock, peer, wait_until
from resolving import by_gid, start

# Each with the members of its JSON.
READING = {
    "status": "version pid uptime_seconds ports endpoints answers open_questions clients kernel librdmacm "
              "multicast findings askers sa_queries_saved observe_only observed audits wait_saved_seconds "
              "slowest_questions",
    "resolve node1": "answers",
    "paths node1": "paths independence_checked",
    "cache list": "addresses paths",
    "cache warm node1": "resolved seconds failures",
    "cache export hosts": "text left_out",
    "clients": "clients",
    "pending": "total questions",
    "history": "events",
    "wait -t 1": "served seconds missing findings",
    "metrics": "samples",
    "config": "option_file address_file options",
    "log-level": "level",
    "mcast list": "groups",
}
CHANGING = {
    "cache flush --all": "addresses paths",
    "cache flush node2": "addresses paths",
    "reload": "reloaded changed need_restart findings",
    "log-level 1": "level",
}


def error_code(host, line, status, **run):
    error = ctl_json(host, *line.split(), status=status, **run)["error"]
    assert error["message"]
    return error["code"]


def test_every_command_has_json_and_tells_when_there_is_no_daemon(lab):
    one, = lab.start_acmd("node1")
    for line, members in (READING | CHANGING).items():
        assert set(ctl_json(one, *line.split())) == set(members.split())
    watcher = monitor(one)
    one.daemon.stop()
    assert watcher.wait() == NO_DAEMON
    for line in [*READING, *CHANGING, "monitor", "mcast join new"]:
        error = ctl_json(one, *line.split(), status=NO_DAEMON)["error"]
        assert error["code"] == "no_daemon" and error["message"].startswith("acmd is not running (")


def test_help_and_wrong_usage_need_no_daemon(lab):
    one = lab.host("node1")

    def check_help(*words):
        text = ctl(one, *words, "--help")
        assert f"Examples:\n  {' '.join(('acmctl', *words))}" in text and "--json" in text
        assert max(map(len, text.splitlines())) <= 80, text
        commands = re.findall(r"^  (\S+)", text.partition("Commands:")[2].partition("Examples:")[0], re.MULTILINE)
        return 1 + sum(check_help(*words, command) for command in commands)

    assert check_help() == 23
    for line in ("", "cache", "status --frob", "resolve", "resolve node[2-1]", "resolve lid:x", "resolve a --rate 7",
                 "resolve a --sl 16", "resolve a --pkey blue", "resolve a\\", "paths a --count 0", "cache flush",
                 "cache flush a --all", "cache warm a --timeout soon", "cache export all", "log-level loud",
                 "monitor misses"):
        assert error_code(one, line, USAGE) == "usage"
    assert "did you mean 'status'?" in ctl(one, "stauts", status=USAGE)


@pytest.mark.skipif(os.geteuid() != 0, reason="runs programs as other users")
def test_anyone_may_look_but_only_root_and_the_daemons_user_may_change(lab):
    one = lab.host("node1")
    one.up()
    for folder in (one.run_dir, one.log_dir):
        os.chown(folder, 900, 900)
    one.start_acmd(uid=900, gid=900, net_caps=True)
    ctl(one, "resolve", f"gid:{lab.host('node2').gid}")
    stranger = {"uid": 1000, "gid": 900}
    for line in CHANGING:
        assert error_code(one, line, DENIED, **stranger) == "denied"
    assert metric(one, "dropped_total", reason="control_denied") == len(CHANGING)
    assert (metric(one, "cached_paths"), ctl_json(one, "log-level")["level"]) == (1, 0)
    assert "reloaded" not in one.daemon.log()
    for line in READING:
        ctl(one, *line.split(), status=DENIED if line.startswith(("cache list", "cache export")) else OK, **stranger)
    for line in CHANGING:
        ctl(one, *line.split(), uid=900, gid=900)
        ctl(one, *line.split())


def test_status_is_one_screen_and_coloured_only_on_a_terminal(lab):
    one, = start(lab, "node1", options={"sa_traps": "yes"})
    one.daemon.wait_for_log("subscribed")
    two = lab.host("node2")
    with one.client() as client:
        for _ in range(4):
            client.resolve(by_gid(two))
        text = ctl(one, "status")
    heading, row = (line for line in text.splitlines() if line.startswith(("PORT", "mlx5_0/1")))
    for column, cell in (("STATE", "active"), ("GID", one.gid), ("RATE", "40 Gb/s"), ("SA", "answers in"),
                         ("TRAPS", "active")):
        assert row[heading.index(f" {column}"):].startswith(f" {cell}")
    assert all(part in text for part in ("joined", "3 hits (75.0%), 1 miss", "1 connected", "Nothing is known"))
    assert len(text.splitlines()) <= 24 and "\x1b" not in text
    assert "\x1b[32mactive\x1b[0m" in on_terminal(one, "status")
    assert "\x1b" not in on_terminal(one, "status", NO_COLOR="1") + on_terminal(one, "status", "--json")


def test_config_reload_and_log_level(lab):
    one, = lab.start_acmd("node1", options="# ours\nretries 5\n")

    def setting(name):
        option, = ctl_json(one, "config", name)["options"]
        return option["value"], option["source"]

    assert (setting("retries"), setting("timeout")) == (("5", "/etc/rdma/ibacm_opts.cfg:2"), ("2000", "default"))
    assert re.search(r"^retries +5 +/etc/rdma/ibacm_opts.cfg:2$", ctl(one, "config"), re.MULTILINE)
    assert "did you mean 'retries'?" in ctl(one, "config", "retrys", status=FAILED)

    ctl(one, "resolve", "gid:fe80::98", status=FAILED)
    assert ctl(one, "log-level", "verbose") == "1 (verbose)\n"
    ctl(one, "resolve", "gid:fe80::99", status=FAILED)
    one.daemon.wait_for_log("fe80::99: not resolved")
    assert re.findall(r"(\S+): not resolved", one.daemon.log()) == ["fe80::99"]
    assert setting("log_level") == ("1", "acmctl log-level")

    one.write_config("retries 6\nmin_mtu 1500\n")
    assert one.run(ACMD, "--check", check=False).returncode == 1
    text = ctl(one, "reload", status=FAILED)
    assert "ibacm_opts.cfg:2" in text and "nothing was reloaded" in text
    assert not ctl_json(one, "reload", status=FAILED)["reloaded"] and setting("retries")[0] == "5"

    one.write_config("retries 6\nserver_mode loop\n")
    assert ctl(one, "reload") == "Reloaded. Changed: retries.\nOnly a restart changes: server_mode.\n"
    assert (setting("retries")[0], setting("log_level")) == ("6", ("0", "default"))
    assert "the new value of server_mode is not in force" in ctl(one, "status")


def test_monitor_shows_misses_failures_and_the_fabric_but_no_hits(lab):
    one, = start(lab, "node1")
    everything, fabric = monitor(one, "--json"), monitor(one, "fabric")
    gid = lab.host("node2").gid
    for dest, status in ((gid, OK), (gid, OK), ("fe80::99", FAILED)):
        ctl(one, "resolve", f"gid:{dest}", status=status)
    lab.unplug(one)
    everything.wait_for_log(r"the port is down.*\n")
    miss, failure, down, *_ = events(everything)
    assert [event["topic"] for event in (miss, failure, down)] == ["miss", "failure", "fabric"]
    assert gid in miss["message"] and "no_path" in failure["message"] and down["severity"] == "warning"
    fabric.wait_for_log(r"^\d\d:\d\d:\d\d\.\d{3}  fabric   mlx5_0/1: the port is down$")
    assert "resolved" not in fabric.log()


def test_a_slow_reader_loses_events_is_told_how_many_and_holds_nobody_up(lab):
    one, = start(lab, "node1")
    reader = monitor(one, "--json", "failure")
    reader.signal(signal.SIGSTOP)
    sent = 0
    with one.client() as client:
        while not (lost := metric(one, "dropped_total", reason="monitor_slow_reader")):
            assert sent < 100_000
            for _ in range(10):
                client.send(acm.resolve_request("node2", "nobody") * 200)
                assert {client.receive().status for _ in range(200)} == {acm.ESRCADDR}
                sent += 200
        reader.signal(signal.SIGCONT)
        reader.wait_for_log(r"this reader is too slow.*\n")
        client.resolve("later", "nobody")
    reader.wait_for_log(r"later: .*\n")
    *received, gap, _ = events(reader)
    assert gap["lost"] == lost == sent - len(received)


def test_repeats_in_the_log_are_limited_but_not_in_monitor(lab):
    one, = start(lab, "node1")
    watcher = monitor(one)
    for gid in ("fe80::1", "fe80::2"):
        for number in range(50):
            lab.inject("node2", peer.group(), peer.Message(dest="x", source=f"name{number}"), sgid=gid)
    watcher.wait_for_log("name49 has moved")
    assert watcher.log().count("has moved") == 50 and one.daemon.logged("has moved", 20) <= 21


ODD_NAMES = {b"a\x1b[2Jz": r"a\x1b[2Jz", b"one\nx fe80::1": r"one\nx fe80::1", b"q\"'\\{}%s": r"q\"\'\\{}%s",
             b"caf\xe9\xff": r"caf\xe9\xff"}


def test_odd_names_stay_text(lab):
    one, = start(lab, "node1", options={"log_level": 2})
    two, three = lab.hosts[1:3]
    watchers = [monitor(one), monitor(one, "--json")]
    # Two ports claim each, which brings it into the log and the findings.
    for name in ODD_NAMES:
        message = peer.Message(dest="x", source="?" * len(name)).pack().replace(b"?" * len(name), name)
        for sender in (two, three, two, three):
            lab.inject(sender, peer.group(), message)
    wait_until(lambda: metric(one, "problems", severity="warning") == len(ODD_NAMES), "the duplicates")

    spelt = set(ODD_NAMES.values())
    assert {entry["address"] for entry in ctl_json(one, "cache", "list")["addresses"]} == spelt
    # What is shown can be typed back, with the bytes that a host list would take apart as escapes too.
    typed = [name.replace("[", r"\133").replace(" ", r"\040") for name in ODD_NAMES.values()]
    assert {answer["destination"] for answer in ctl_json(one, "resolve", *typed)["answers"]} == spelt
    assert ctl_json(one, "cache", "warm", *typed)["resolved"] == len(typed)
    for watcher in watchers:
        watcher.wait_for(lambda: watcher.log().count("two ports claim") == len(spelt), "the events")

    clock.wait_idle()
    messages = "\n".join(event["message"] for event in events(watchers[1]))
    shown = [ctl(one, *line) for line in (["status"], ["doctor"], ["cache", "list"], ["resolve", *typed],
                                          ["resolve", "--explain", *typed])]
    for text in (*shown, one.daemon.log(), watchers[0].log(), messages):
        assert re.fullmatch(r"[ -~\n]*", text) and all(name in text for name in spelt), text
    page, exported = ctl(one, "metrics"), ctl(one, "cache", "export", "hosts")
    assert re.fullmatch(r"[ -~\n]*", page) and "caf" not in page
    assert {line.split()[1] for line in exported.splitlines()[1:]} == {one.gid}
    assert r"\x1b" in ctl(one, "\x1bc", status=USAGE)
