"""Running jobs while systemd stops, restarts and kills the daemon."""

import pytest
from rig.guest import wait_until

FABRIC = {"adapters": (1, 1)}


@pytest.fixture
def systemd(fabric):
    return fabric.hosts[0].boot_systemd()


def requests_on_the_socket(host):
    samples = host.acmctl("metrics")["samples"]
    return next(sample["value"] for sample in samples if sample["name"] == "acmd_client_requests_total")


def job_on_the_socket(fabric, systemd):
    one = fabric.hosts[0]
    one.options["librdmacm"] = "socket"
    one.write_config({})
    systemd.systemctl("start", "acmd")
    one.wait_for_acmd()
    job = one.job()
    assert is_served(fabric, job)
    return job


def is_served(fabric, job):
    """Whether it asked on the socket. Either way it must get the right path."""
    one, two = fabric.hosts
    before = requests_on_the_socket(one)
    outcome = job.route(two.ipv4)
    assert outcome.route.dlid == two.lid and outcome.seconds < 1
    return requests_on_the_socket(one) > before


def wait_for_another(systemd, pid):
    wait_until(lambda: systemd.show("MainPID") not in (pid, "0") and systemd.show("ActiveState") == "active",
               "the next daemon", 120)


def test_a_job_on_the_socket_outlives_restarts_a_stop_a_bad_file_and_a_crash(fabric, systemd):
    one, two = fabric.hosts
    job = job_on_the_socket(fabric, systemd)
    systemd.systemctl("restart", "acmd")
    assert is_served(fabric, job)

    systemd.systemctl("stop", "acmd.socket", "acmd")
    assert job.connect(two).route.dlid == two.lid
    one.write_config("retries many\n")
    assert systemd.systemctl("start", "acmd", check=False).returncode != 0
    systemd.systemctl("stop", "acmd.socket", "acmd")
    systemd.systemctl("reset-failed")
    one.write_config({})
    systemd.systemctl("start", "acmd")
    assert is_served(fabric, job)

    pid = systemd.show("MainPID")
    systemd.systemctl("kill", "--signal=KILL", "acmd")  # Every process of the unit.
    wait_for_another(systemd, pid)
    assert not is_served(fabric, job)
    assert job.connect(two).route.dlid == two.lid


def test_a_hung_daemon_is_replaced_within_a_minute_which_frees_its_job(fabric, systemd):
    two = fabric.hosts[1]
    job = job_on_the_socket(fabric, systemd)
    pid = systemd.show("MainPID")
    systemd.systemctl("kill", "--signal=STOP", "--kill-whom=main", "acmd")
    job.send("route", two.ipv4)
    wait_for_another(systemd, pid)
    outcome = job.receive()
    assert outcome.route.dlid == two.lid and 10 < outcome.seconds < 60


def test_doctor_neither_blames_ibacm_nor_starts_a_stopped_service(fabric, systemd):
    systemd.systemctl("start", "acmd.socket")
    report = fabric.hosts[0].acmctl("doctor", check=False)
    assert "systemd holds them" in report["passed"]["sockets"] and "ibacm" not in str(report["findings"])
    assert systemd.show("ActiveState") == "inactive"
