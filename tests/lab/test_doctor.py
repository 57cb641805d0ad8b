"""Staged faults, which doctor and resolve --explain must name."""

import os
import re

import pytest
from acmctl import FAILED, NO_DAEMON, OK, ctl, ctl_json
from harness import wait_until
from jobs import keeper_of, kill_keepers, wait_gone
from resolving import start

# One try, which takes the lab's subnet time-out of a second.
IMPATIENT = {"timeout": 1, "retries": 0}


def doctor(host, *words, status=FAILED, **run):
    """Each finding as one line: severity, check, problem and cure."""
    report = ctl_json(host, "doctor", *words, status=status, **run)
    assert all(finding["cure"] for finding in report["findings"])
    faulty = {finding["check"] for finding in report["findings"] if finding["severity"] != "note"}
    assert not faulty & report["passed"].keys()
    return ["{severity} {check}: {problem} / {cure}".format(**finding) for finding in report["findings"]]


def only_error(host):
    errors = [line for line in doctor(host) if line.startswith("error")]
    assert len(errors) == 1, errors
    return errors[0]


def with_and_without_daemon(host):
    """The one error, which must not depend on the daemon. This stops it."""
    error = only_error(host)
    assert host.daemon.stop() == 0
    assert only_error(host) == error
    return error


def explain(host, *words):
    return ctl(host, "resolve", "--explain", *words, status=FAILED)


def test_a_sound_host_passes_every_check_and_nothing_is_changed(lab):
    one, = start(lab, "node1")
    report = ctl_json(one, "doctor")
    assert report["findings"] == []
    assert report["passed"].keys() == {"files", "options", "daemon", "sockets", "ports", "addresses", "pkeys", "sa",
                                       "group", "names", "probes"}
    assert ctl(one, "doctor").endswith("\n0 errors, 0 warnings.\n")

    one.daemon.stop()
    lab.reset_stats()
    down, = doctor(one, status=NO_DAEMON)
    assert down.startswith("warning daemon: acmd is not running")
    stats = lab.stats()
    assert stats.sa() == stats.sa(method="Get") + stats.sa(method="GetTable") == 15
    assert (stats.multicasts(), stats.violations) == (0, [])


def test_no_subnet_manager_since_boot(make_lab):
    one, = make_lab(sm=False).start_acmd("node1")
    assert "no subnet manager has brought it up" in explain(one, "node2")
    error = with_and_without_daemon(one)
    assert error.startswith("error sa: port mlx5_0/1 has a link, but no subnet manager") and "opensm" in error


def test_a_subnet_manager_that_has_stopped(lab):
    one, = start(lab, "node1", options=IMPATIENT)
    two = lab.host("node2")
    lab.sm("stop")
    assert only_error(one).startswith(f"error sa: the subnet manager at LID {one.port.sm_lid} does not answer")
    text = explain(one, f"gid:{two.gid}")
    assert "path      FAILED: the SA did not answer" in text and "sminfo" in text


def test_an_sa_that_runs_and_gives_no_paths(lab):
    one, = start(lab, "node1")
    lab.refuse(0x0700, attribute="PathRecord")
    assert "runs, but refuses path queries with denied (0x0700)" in only_error(one)


@pytest.mark.parametrize("traffic", ["to-sa", "from-sa"])
def test_an_sa_that_loses_many_requests(lab, traffic):
    one, = start(lab, "node1")
    lab.drop(traffic, percent=40, seed=1)
    lossy, = doctor(one, status=OK)
    assert re.match(r"warning sa: \d+ of 24 requests to the SA at LID \d+ got no answer, on port mlx5_0/1", lossy)


def test_one_lost_request_is_no_fault(lab):
    one, = start(lab, "node1")
    lab.drop("to-sa", percent=40, seed=1, count=1)  # This seed spares the first request, and takes the second.
    assert doctor(one, status=OK) == []


def test_a_link_that_keeps_going_down(lab):
    one, = start(lab, "node1")
    for _ in range(3):
        assert doctor(one, status=OK) == []
        lab.unplug(one)
        wait_until(lambda: ctl_json(one, "status")["ports"][0]["state"] == "down", "the loss")
        lab.replug(one)
        ctl(one, "wait")
    warning, = doctor(one, status=OK)
    assert warning.startswith("warning ports: port mlx5_0/1 has gone down three times")
    assert "has gone down three times" in ctl(one, "resolve", "--explain", "node1")


def test_a_port_that_is_down(lab):
    one, = start(lab, "node1")
    lab.unplug(one)
    one.daemon.wait_for_log("the port is down")
    text = explain(one, "node2")
    assert "endpoint  FAILED" in text and "port mlx5_0/1 is down" in text and "cable" in text
    assert "error: port mlx5_0/1 is down" in ctl(one, "status")
    assert with_and_without_daemon(one).startswith("error ports: port mlx5_0/1 is down")


@pytest.mark.parametrize("line, check, cause, cure", [
    ("store mlx5_0 1 0x8007", "pkeys", "mlx5_0/1 does not have P_Key 0x8007", "Correct the P_Key"),
    ("store mlx4_0 1 default", "addresses", "there is no device mlx4_0", "This host has mlx5_0/1"),
], ids=["wrong-pkey", "mistyped-device"])
def test_a_wrong_line_in_the_address_file(lab, line, check, cause, cure):
    one, = lab.start_acmd("node1", addresses=f"node1 mlx5_0 1 default\n{line}\n")
    text = explain(one, "node2", "--source", "store")
    assert cause in text and cure in text
    error = with_and_without_daemon(one)
    assert error.startswith(f"error {check}: /etc/rdma/ibacm_addr.cfg:2: store is not served")
    assert cause in error and cure in error


@pytest.mark.parametrize("option, value, cause", [
    ("min_rate", 200, "min_rate is 200 Gb/s, but port mlx5_0/1 runs at 40 Gb/s"),
    ("min_mtu", 4096, "min_mtu is 4096, but port mlx5_0/1 has an MTU of 2048"),
], ids=["min_rate", "min_mtu"])
def test_a_group_that_the_port_cannot_carry(lab, option, value, cause):
    one, = lab.start_acmd("node1", options={option: value, **IMPATIENT}, joined=False)
    text = explain(one, "node2")
    assert "address   FAILED" in text and cause in text and f"Lower {option}" in text
    assert with_and_without_daemon(one).startswith(f"error group: {cause}")


def test_a_min_rate_that_differs_from_other_hosts(lab):
    lab.start_acmd("node2")
    one = lab.host("node1")
    one.write_config({"min_rate": 20})
    differs = "this host uses min_rate 20 Gb/s with min_mtu 2048, but others use min_rate 10 Gb/s"
    assert differs in only_error(one)
    one.start_acmd()
    warning, = doctor(one, status=OK)
    assert warning.startswith("warning group") and differs in warning


def test_a_duplicate_name(lab):
    one, two = start(lab, "node1", "node2")
    three, = lab.start_acmd("node3", addresses="node2 mlx5_0 1 default\n")
    two.daemon.wait_for_log("also claims node2")
    assert only_error(two).startswith(
        f"error names: duplicate address: both this host and the port {three.gid} claim 'node2'")

    # Both answer, and the second reply gives them away.
    ctl(one, "cache", "flush", "--all")
    assert one.resolve("node2").path in (lab.sa_path(one, two), lab.sa_path(one, three))
    wait_until(lambda: "duplicate address" in one.run("acmctl", "status", check=False).stdout, "the second reply")
    text = ctl(one, "resolve", "--explain", "node2")
    assert "duplicate address" in text and two.gid in text and three.gid in text
    assert "duplicate address" in ctl(one, "resolve", "node2")

    three.write_config(addresses="node3 mlx5_0 1 default\n")
    ctl(three, "reload")
    ctl(two, "cache", "flush", "node2")
    assert doctor(two, status=OK) == []

    four = lab.host("node4")
    four.write_config({"addr_preload": "acm_hosts"}, hosts=f"node4 {one.gid}\n")
    assert only_error(four).startswith("error names: duplicate address: 'node4' is this host's")


def test_mistakes_in_the_files_and_edits_that_are_not_in_force(lab):
    one, = lab.start_acmd("node1", addresses="node1 mlx5_0 1 default\n")
    one.write_config("retrys 3\nsa_depth 1!\n")
    unknown, depth, differs = doctor(one, status=OK)
    assert unknown.startswith("warning files: /etc/rdma/ibacm_opts.cfg:1:") and "'retries'" in unknown
    assert depth.startswith("warning options: /etc/rdma/ibacm_opts.cfg:2: sa_depth 1") and "Remove" in depth
    assert "differ in sa_depth" in differs and "acmctl reload" in differs

    one.write_config("", "renamed mlx5_0 1 default\n")
    differs, = doctor(one, status=OK)
    assert differs.startswith("warning addresses") and "node1, renamed" in differs and "acmctl reload" in differs
    ctl(one, "reload")
    assert doctor(one, status=OK) == []

    (one.etc_dir / "draft").write_text("min_mtu 1500\n")
    bad, = doctor(one, "-O", "/etc/rdma/draft")
    assert bad.startswith("error files: /etc/rdma/draft:1:")


def test_sockets_that_are_missing_left_over_or_anothers(lab):
    one, = lab.start_acmd("node1", options={"librdmacm": "socket"})
    (one.run_dir / "ibacm.sock").unlink()
    assert "/run/ibacm.sock is missing" in only_error(one)

    keeper = keeper_of(one.daemon)
    one.daemon.kill()
    wait_gone(keeper)
    left = "\n".join(doctor(one, status=NO_DAEMON))
    assert all(f"/run/{name} is left over" in left for name in ("ibacm-unix.sock", "acmd/control.sock"))

    two, = lab.start_acmd("node2", options={"server_mode": "loop"})
    kill_keepers(two.daemon)
    two.daemon.kill()
    assert any(line.startswith("error sockets: /run/ibacm.port is left over") for line in doctor(two))

    four, = lab.start_acmd("node4", options={"librdmacm": "kernel"})
    (four.run_dir / "ibacm.sock").symlink_to("ibacm-unix.sock")
    assert "keeps librdmacm from going through the kernel" in doctor(four, status=OK)[0]

    three = lab.host("node3")
    three.start_stock()
    assert any("probably ibacm" in line for line in doctor(three, status=NO_DAEMON))


@pytest.mark.skipif(os.geteuid() != 0, reason="runs programs as other users")
def test_any_user_may_run_it(lab):
    one, = lab.start_acmd("node1")
    assert all(line.startswith("note") for line in doctor(one, status=OK, uid=1000, gid=1000))
