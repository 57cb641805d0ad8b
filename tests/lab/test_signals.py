"""Ordinary events raise no alarm, and faults that only slow jobs down are named."""

import json
import os
import socket
import threading
from pathlib import Path

import libacmd
import pytest
from acmctl import ACMCTL, FAILED, ctl, ctl_json, metric
from alerts import Scrapes
from daemon_tools import QOS_POLICY, QOS_SERVICE
from harness import BUILD, clock, wait_until
from harness.fabric_map import FabricMap
from rails import rails
from resolving import by_gid, resolve_all, start

COMPLETION = Path(__file__).parents[2] / "packaging/completion.bash"
NOBODY = 65534


def problems(host, command="status"):
    return [finding["problem"] for finding in ctl_json(host, command)["findings"]]


def ask(host, *destinations):
    """As a program does. Returns how many were answered."""
    client = libacmd.Client(host)
    statuses = [client.resolve(destination).status for destination in destinations]
    client.close()
    return statuses.count(libacmd.OK)


def test_an_ordinary_day_raises_no_alarm(make_lab, tmp_path):
    lab = make_lab(topology=rails(gpu=["4xEDR"] * 2, login=["4xEDR"], server=["4xEDR"], old=["4xEDR"], new=["4xEDR"]))
    gpu, login, server, old, new = map(lab.host, ("gpu", "login", "server", "old", "new"))
    node7 = "node7 mlx5_0 1 default\n"
    start(lab, "gpu", "login", "server")
    old.start_acmd(addresses=node7)
    day, scraped = Scrapes(), [gpu, login, server, old]

    def work(minutes):
        for host in (gpu, login):
            assert ask(host, *["server", "node7"] * 3) == 6
            assert problems(host) == []
        day.hold(scraped, minutes)

    def power_off(host):
        host.daemon.kill()
        lab.unplug(host)

    work(10)

    # The server takes twenty minutes to boot, and its clients keep asking.
    power_off(server)
    clock.sleep(1.1)
    for _ in range(10):
        assert ask(gpu, *[f"gid:{server.gid}"] * 30) == 0
        day.hold(scraped, 2)
    lab.replug(server)
    server.start_acmd()
    work(20)

    power_off(old)
    day.hold(scraped, 20)
    new.start_acmd(addresses=node7)
    scraped[-1] = new
    work(20)

    lab.sm("stop")
    ask(login, "gid:fe80::99")
    day.hold(scraped, 1)
    lab.sm("start")
    lab.sm("failover")
    wait_until(lambda: not any(problems(host) for host in scraped), "the new SM to be seen")
    for host in scraped:
        host.wait_joined(len(host.ports))
    work(40)

    assert day.alerts(tmp_path) == set()
    for host in scraped:
        assert problems(host, "doctor") == []


def test_a_destination_that_goes_or_moves_after_a_right_answer_is_no_mismatch(make_lab):
    lab = make_lab(hosts=6)
    askers, (steady, gone, moved) = start(lab, "node1", "node2", "node3"), lab.hosts[3:]
    for host, far in zip(askers, (steady, gone, moved)):
        assert ask(host, *[f"gid:{far.gid}"] * 10) == 10
    lab.unplug(gone)
    lab.move_lid(moved)
    lab.reset_stats()
    clock.sleep(30.5)  # An audit follows its hit within 30 s.
    assert lab.stats().sa("PathRecord") == 3
    assert metric(askers[0], "audits_total", result="same") == 1
    assert [metric(host, "audits_total", result="different") for host in askers] == [0, 0, 0]


def test_a_slow_sa_is_named_with_the_slowest_questions_and_the_time_saved(make_lab, tmp_path):
    lab = make_lab(hosts=14)
    one, idle = start(lab, "node1", "node2", options={"table_fetch": "no"})
    others = [f"gid:{host.gid}" for host in lab.hosts[2:]]
    scrapes = Scrapes()
    scrapes.hold([one], 5)
    lab.delay("from-sa", 400)
    assert all(reply.path for reply in resolve_all(one, [by_gid(host) for host in lab.hosts[3:]]))
    scrapes.hold([one], 7)
    assert ask(one, others[0]) == 1
    scrapes.hold([one], 7)
    assert scrapes.alerts(tmp_path) == {"AcmdSaSlow"}

    status = ctl_json(one, "status")
    latency = status["ports"][0]["sa"]["latency_seconds"]
    assert latency >= 0.4 and status["wait_saved_seconds"] == 0
    waits = [question["seconds"] for question in status["slowest_questions"]]
    assert len(waits) == 5 and waits == sorted(waits, reverse=True) and waits[-1] >= 0.4
    slowest = status["slowest_questions"][0]["destination"]
    for command in ("status", "doctor"):
        text = ctl(one, command)
        assert slowest in others and f"{slowest} waited" in text and text.count("is slow: its answers take") == 1
    assert problems(idle) == [] and "is slow" in problems(idle, "doctor")[0]

    assert ask(one, *others[:1] * 10) == 10
    ctl(one, "resolve", others[0])
    assert metric(one, "wait_saved_seconds_total") == pytest.approx(10 * latency, rel=0.05)
    assert " s of waiting" in ctl(one, "status")
    if os.geteuid() == 0:
        assert ctl_json(one, "status", uid=NOBODY)["slowest_questions"] == []


def ask_as_job(host, lab, service_ids):
    assert all(reply.path for service_id in service_ids
               for reply in resolve_all(host, [by_gid(far, service_id=service_id) for far in lab.hosts[2:]]))


def test_service_ids_that_defeat_the_cache_are_named_with_the_cure(make_lab):
    lab = make_lab(qos=QOS_POLICY)
    one, = start(lab, "node1")
    ask_as_job(one, lab, [987, 4420, 20049] * 20)
    assert problems(one) == []
    ask_as_job(one, lab, range(40000, 40040))
    assert "qos_service_ids none" in ctl(one, "doctor") and metric(one, "qos_needless_queries_total") > 0
    ask_as_job(one, lab, [QOS_SERVICE])
    finding, = ctl_json(one, "status")["findings"]
    assert "qos_service_ids" in finding["cure"] and "none" not in finding["cure"]

    (one.etc_dir / "acmd.conf.d").mkdir()
    (one.etc_dir / "acmd.conf.d/qos.conf").write_text(f"qos_service_ids {QOS_SERVICE}\n")
    assert "Changed: qos_service_ids" in ctl(one, "reload")
    assert "/etc/rdma/acmd.conf.d/qos.conf:1" in ctl(one, "config", "qos_service_ids")
    assert problems(one, "doctor") == []


def test_doctor_tries_the_map_and_a_lasting_failure_raises_an_alert(make_lab, tmp_path):
    lab = make_lab(sm_host="node4")
    FabricMap(lab.host("node4")).serve()
    finds, lost = lab.hosts[:2]
    finds.start_acmd()
    lost.start_acmd({"fabric_map": f"https://{lost.ipv4}:8443"})
    clock.sleep(2.1)
    report = ctl_json(finds, "doctor")
    assert report["findings"] == [] and "; version" in report["passed"]["map"]
    assert problems(lost) == []
    problem, = problems(lost, "doctor")
    assert f"the fabric map is not used: https://{lost.ipv4}:8443" in problem
    scrapes = Scrapes()
    scrapes.hold([finds, lost], 100)
    assert scrapes.alerts(tmp_path) == {"AcmdMapUnusable"}


def with_canned_answer(host, lines, *words, **expected):
    """What acmctl prints where the daemon answers so."""
    (host.run_dir / "acmd").mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(host.run_dir / "acmd/control.sock"))
        listener.listen()

        def answer():
            with listener.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall("".join(json.dumps(line) + "\n" for line in lines).encode())

        threading.Thread(target=answer, daemon=True).start()
        return ctl(host, *words, **expected)


def test_pending_has_words_for_a_probe(lab):
    question = {"destination": "node2", "waits_for": "probe", "asker": "kernel", "pid": None}
    text = with_canned_answer(lab.host("node1"), [{"item": question}, {"result": {"total": 1}}], "pending")
    assert "the destination's answer to a probe" in text


def test_an_answer_that_lacks_a_member_is_put_down_to_an_upgrade(lab):
    text = with_canned_answer(lab.host("node1"), [{"result": {"version": "0.1.0"}}], "status", status=FAILED)
    assert "if acmd was upgraded, restart it" in text


def test_the_shell_completes_values(make_lab):
    lab = make_lab(topology=rails(a=["4xEDR"] * 2), partitions="Default=0x7fff : ALL=full; b=0x10 : ALL=full;")
    a, = lab.start_acmd()
    for line, expected in [("check --rails mlx5_1", ["mlx5_1", "mlx5_1/1"]), ("resolve -s mlx5_0/", ["mlx5_0/1"]),
                           ("cache list -p 0x", ["0x8010", "0xffff"]), ("check --rate 8", ["800"]),
                           ("config min_", ["min_mtu", "min_rate"]), ("monitor --json f", ["failure", "fabric"]),
                           ("cache export -o r", []), ("cache export r", ["routes"]), ("--json st", ["status"])]:
        script = (f"PATH={BUILD}/bin:$PATH; . {COMPLETION}; COMP_WORDS=(acmctl {line});"
                  f"COMP_CWORD={len(line.split())}; _acmd_complete {ACMCTL}; echo ${{COMPREPLY[@]}}")
        assert a.run("bash", "-c", script).stdout.split() == expected, line
