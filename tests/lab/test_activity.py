"""acmctl clients, pending and history, and counting by kind of asker."""

import os

import libacmd
import pytest
from acmctl import ACMCTL, FAILED, ctl, ctl_json, metric
from group_member import GROUP
from harness import wait_until
from resolving import start

NOBODY = "gid:fe80::99"


def failures(host, **user):
    return [event for event in ctl_json(host, "history", **user)["events"] if event["topic"] == "failure"]


def test_programs_are_counted_apart_from_warming_and_other_tools(lab):
    one, two = start(lab, "node1", "node2")
    ctl(one, "cache", "warm", "node2")
    ctl(one, "resolve", "node2")
    one.run("ib_acme", "-f", "n", "-s", "node1", "-d", "node2")
    assert "none yet" in ctl(one, "status")

    client = libacmd.Client(one)
    for destination in ["node2"] * 7 + [NOBODY]:
        client.resolve(destination)
    client.close()
    status = ctl_json(one, "status")
    assert status["askers"]["libacmd"] == {"hit": 7, "miss": 0, "stale": 0, "failure": 1}
    assert sum(status["askers"]["tool"].values()) == metric(one, "questions_total", asker="tool") == 3
    assert status["sa_queries_saved"] == 7 - metric(one, "sa_requests_total")
    assert "7 hits (87.5%)" in ctl(one, "status")

    latest, *tools = ctl_json(one, "clients")["clients"]
    assert (latest["asker"], latest["requests"], latest["failures"], latest["uid"]) == ("libacmd", 8, 1, os.getuid())
    assert [tool["program"] for tool in tools] == ["ib_acme", "acmctl", "acmctl"]
    assert "ib_acme" in ctl(one, "clients")


def test_history_holds_failures_and_events_that_nobody_watched(lab):
    one, = start(lab, "node1")
    ctl(one, "resolve", NOBODY, status=FAILED)
    lab.unplug(one)
    one.daemon.wait_for_log("the port is down")
    events = ctl_json(one, "history")["events"]
    failure, = (event for event in events if event["topic"] == "failure")
    assert (failure["destination"], failure["code"], failure["program"]) == (NOBODY, "no_path", "acmctl")
    assert any(event["topic"] == "fabric" and "the port is down" in event["message"]
               and event["time"] >= failure["time"] for event in events)
    assert f"{NOBODY}: not resolved: no_path, for acmctl[" in ctl(one, "history")

    ctl(one, "resolve", "lid:[1-600]", status=FAILED)
    assert len(failures(one)) == 256
    assert "the port is down" in ctl(one, "history")


def test_pending_says_what_each_waits_for_and_libacmds_time_out_ends_a_question(lab):
    one, = start(lab, "node1", options={"timeout": 600_000})
    lab.drop("to-sa")
    one.spawn(ACMCTL, "resolve", "absent", "lid:20")
    wait_until(lambda: ctl_json(one, "status")["open_questions"] == 2, "the questions")
    pending = ctl_json(one, "pending")
    assert [(each["destination"], each["waits_for"], each["port"]) for each in pending["questions"]] == [
        ("absent", "address", "mlx5_0/1"), ("lid:20", "path", "mlx5_0/1")]
    assert "the host with that address" in ctl(one, "pending")

    client = libacmd.Client(one)
    assert client.resolve("node1").status == libacmd.OK  # It is connected before its time runs.
    assert client.resolve("lid:21", timeout=1000).message == "timed out"
    given_up, = wait_until(lambda: failures(one), "the daemon to end it, though the connection is open")
    assert (given_up["destination"], given_up["code"]) == ("lid:21", "given_up")
    assert ctl_json(one, "pending")["total"] == 2
    client.close()


@pytest.mark.skipif(os.geteuid() != 0, reason="runs programs as other users")
def test_a_user_sees_only_their_own(lab):
    one, = start(lab, "node1", options={"timeout": 600_000})
    for uid in (1000, 1001):
        ctl(one, "resolve", f"gid:fe80::{uid}", status=FAILED, uid=uid, gid=uid)
        one.spawn(ACMCTL, "resolve", f"absent{uid}", uid=uid, gid=uid)
    wait_until(lambda: ctl_json(one, "pending")["total"] == 2, "the questions")
    for user, visible in (({"uid": 1000, "gid": 1000}, {1000}), ({}, {1000, 1001})):
        pending = ctl_json(one, "pending", **user)
        assert pending["total"] == len(visible)
        for rows in (ctl_json(one, "clients", **user)["clients"], pending["questions"], failures(one, **user)):
            assert {row["uid"] for row in rows} == visible


@pytest.mark.skipif(os.geteuid() != 0, reason="runs programs as other users")
def test_no_call_tells_a_user_of_anothers_destinations_or_groups(lab):
    one, two = start(lab, "node1", "node2", options={"timeout": 100, "retries": 0, "mcast_access_group": 1000})
    alice, eve = {"uid": 1000, "gid": 1000}, {"uid": 1001, "gid": 1001}
    watchers = [one.spawn(ACMCTL, "monitor", **user) for user in (eve, {}, alice)]
    for watcher in watchers:
        watcher.wait_for_log("watching")
    ctl(one, "resolve", "node2", **alice)
    ctl(one, "resolve", "private-store", status=FAILED, **alice)
    one.spawn(ACMCTL, "mcast", "join", "--create", GROUP, **alice).wait_for_log("^joined")
    assert GROUP in ctl(one, "mcast", "list", **alice)
    secrets = ["node2", two.gid, "private-store", GROUP]

    def told(user, watcher):
        calls = ("cache list", "cache export hosts", "mcast list", "history", "clients", "pending", "status", "metrics")
        text = watcher.log() + "".join(one.run(ACMCTL, *call.split(), check=False, **user).stdout for call in calls)
        return [secret for secret in secrets if secret in text]

    lab.sm("failover")
    for watcher in watchers:
        watcher.wait_for_log("the SM")
    assert told({}, watchers[1]) == secrets
    assert told(alice, watchers[2]) == secrets
    assert told(eve, watchers[0]) == []
    assert "only root" in one.run(ACMCTL, "cache", "list", check=False, **eve).stderr
