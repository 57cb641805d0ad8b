"""acmctl wait and check, and the health check for Slurm."""

from pathlib import Path

from acmctl import ACMCTL, FAILED, NO_DAEMON, USAGE, ctl, ctl_json
from harness import wait_until
from rails import rails
from resolving import start

HEALTH_CHECK = Path(__file__).parents[2] / "packaging/slurm/acmd-health-check"
WARNING, CRITICAL, UNKNOWN = 1, 2, 3
TENANT = "Default=0x7fff : ALL=full;\ntenant=0x10 : ALL=full;\n"


def test_wait_returns_once_all_that_is_named_is_served(make_lab):
    lab = make_lab(topology=rails(a=["4xEDR"] * 2, b=["4xEDR"]))
    a, b = lab.hosts
    second = a.ports[1]
    assert "not running" in ctl(a, "wait", "--timeout", 1, status=NO_DAEMON)
    lab.unplug(second)
    waiting = a.spawn(ACMCTL, "wait", "--rails", 2, "a-2")
    a.start_acmd()
    b.start_acmd()
    assert ctl(a, "wait") == ctl(a, "wait", "a", a.ipv4, "--rails", "mlx5_0/1") == ""
    late = ctl_json(a, "wait", "-t", 1, "--rails", "mlx5_[0-1]", "a-[1-2]", status=FAILED)
    assert (late["served"], late["missing"]) == (False, ["mlx5_1", "a-2"])
    assert waiting.running()

    lab.replug(second)
    assert waiting.wait() == 0
    assert b.resolve("a-2").path.dgid == second.gid
    ctl(a, "wait", "--rails", 0, status=USAGE)


def test_check_holds_the_node_to_what_is_expected_and_asks_the_sa_nothing(make_lab):
    lab = make_lab(topology=rails(a=["4xEDR", "4xEDR", "4xQDR"]), partitions=TENANT)
    a, = lab.start_acmd()
    a.wait_joined(3)
    wait_until(lambda: all(port["sa"]["qos"] is not None for port in ctl_json(a, "status")["ports"]), "the features")
    lab.reset_stats()
    assert ctl(a, "check") == "ACMD OK: fit for jobs\n"
    ctl(a, "check", "--rails", 2, "--rate", 100, "--pkey", "0x8010")
    ctl(a, "check", "--rails", "mlx5_[0-1]", "--rate", 100)
    for words, problem in [(("--rate", 100), "port mlx5_2/1 runs at 40 Gb/s, not 100 Gb/s"),
                           (("--rails", 3, "--rate", 100), "only 2 of 3 rails are fit: port mlx5_2/1 runs at 40"),
                           (("--rails", "mlx5_3"), "there is no InfiniBand port mlx5_3"),
                           (("--pkey", "20"), "port mlx5_0/1 is not in partition 0x8020")]:
        assert ctl(a, "check", *words, status=CRITICAL).startswith(f"ACMD CRITICAL: {problem}")
    assert lab.stats().sa() == 0
    assert ctl_json(a, "check", "--slurm", "--rails", 4, status=1)["health"] == "critical"
    for mistake in (("--rate", "fast"), ("--rials", 3)):
        assert ctl_json(a, "check", *mistake, status=UNKNOWN)["error"]["code"] == "usage"


def drains(host, folder, *words):
    """What the health check tells Slurm."""
    scontrol = folder / "scontrol"
    scontrol.write_text('#!/bin/sh\necho "$@"\n')
    scontrol.chmod(0o755)
    env = {"PATH": f"{folder}:{host.lab.env['PATH']}", "SLURMD_NODENAME": "n1"}
    return host.run(HEALTH_CHECK, *words, env=env).stdout


def test_only_the_nodes_own_fault_drains_it(lab, tmp_path):
    one, = start(lab, "node1")
    lab.sm("stop")
    ctl(one, "resolve", f"gid:{lab.hosts[1].gid}", "--verify", status=FAILED)
    assert "does not answer" in ctl(one, "check", status=WARNING)
    assert drains(one, tmp_path) == ""
    one.daemon.stop()
    assert "acmd is not running" in ctl(one, "check", "--slurm")
    lab.unplug(one)
    assert drains(one, tmp_path).startswith("update NodeName=n1 State=DRAIN Reason=ACMD CRITICAL: no InfiniBand port")


def test_a_node_that_boots_without_a_subnet_manager_is_not_drained(make_lab, tmp_path):
    one = make_lab(sm=False).host("node1")
    assert "no subnet manager" in ctl(one, "check", "--rails", 1, "--pkey", "0x8010", status=WARNING)
    assert drains(one, tmp_path, "--rails", 1, "--pkey", "0x8010") == ""


def test_sound_nodes_of_all_kinds_say_the_same_so_that_clush_folds_them(make_lab):
    hosts = make_lab(topology=rails(gpu=["4xHDR"] * 2, login=["4xEDR"])).start_acmd()
    assert len({ctl(host, "check") for host in hosts}) == 1


def test_a_crashed_adapter_drains_its_node_and_fails_no_other_rail(make_lab, tmp_path):
    lab = make_lab(topology=rails(a=["4xEDR"] * 2))
    a, = lab.start_acmd()
    lab.device("fail", "a:mlx5_1")
    a.daemon.wait_for_log("cannot open mlx5_1")
    for words in ((), ("--rails", 2), ("--rails", "mlx5_1/1")):
        reason = drains(a, tmp_path, *words)
        assert "State=DRAIN" in reason and "adapter mlx5_1 has failed" in reason
    ctl(a, "check", "--rails", "mlx5_0")
    assert "error: adapter mlx5_1 has failed" in ctl(a, "status")
    report = ctl_json(a, "doctor", status=FAILED)
    assert [finding["check"] for finding in report["findings"]] == ["ports"] and "sa" in report["passed"]

    lab.device("add", "a:mlx5_1")
    a.wait_joined(2)
    ctl(a, "check", "--rails", 2)
