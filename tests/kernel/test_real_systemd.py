"""Our units under Debian's systemd, with an InfiniBand adapter."""

import pytest

FABRIC = {"adapters": (1, 1)}


@pytest.fixture
def systemd(fabric):
    return fabric.hosts[0].boot_systemd()


def test_the_confined_daemon_serves_the_kernel_and_its_peers(fabric, systemd):
    one, two = fabric.hosts
    without = one.connect(two)
    systemd.systemctl("start", "acmd.socket")
    one.run("ib_acme", "-e")
    assert systemd.show("ActiveState") == "active"
    status = one.read(f"/proc/{systemd.show('MainPID')}/status")
    assert "CapEff:\t0000008000003000" in status and "Seccomp:\t2" in status

    one.wait_for_acmd()
    two.start_acmd()
    assert one.connect(two).route == without.route
    with one.adapter.sparing_the_sa():
        assert one.connect(two).route == without.route
    assert (one.lid_of(two), two.lid_of(one)) == (two.lid, one.lid)
    assert one.acmctl("status")["findings"] == []

    systemd.systemctl("stop", "acmd")
    # Anything left unread in one of the sockets would start it again.
    assert (systemd.show("Result"), systemd.show("ActiveState")) == ("success", "inactive")


def test_a_reload_with_a_bad_file_fails_and_leaves_the_daemon(fabric, systemd):
    one = fabric.hosts[0]
    systemd.systemctl("start", "acmd")
    first = systemd.show("MainPID")
    systemd.systemctl("reload", "acmd")
    one.write_config("retries many\n")
    assert systemd.systemctl("reload", "acmd", check=False).returncode != 0
    assert systemd.show("MainPID") == first


@pytest.mark.parametrize("trouble", ["no CAP_NET_ADMIN", "a bad file"])
def test_the_kernel_does_not_wait_at_systemds_socket_for_a_daemon_that_cannot_answer(fabric, systemd, trouble):
    one, two = fabric.hosts
    drop_in = "/run/units/acmd.service.d/site.conf"
    systemd.systemctl("start", "acmd.socket")
    if trouble == "a bad file":
        one.write_config("retries many\n")
        assert systemd.systemctl("start", "acmd", check=False).returncode != 0
    else:
        one.write(drop_in, "[Service]\nCapabilityBoundingSet=~CAP_NET_ADMIN\n")
        systemd.systemctl("daemon-reload")
        systemd.systemctl("start", "acmd")
    outcome = one.route(two.ipv4)
    assert outcome.route.dlid == two.lid and outcome.seconds < 1

    one.write(drop_in, "")
    one.write_config("")
    for command in (["daemon-reload"], ["reset-failed"], ["restart", "acmd"]):
        systemd.systemctl(*command)
    one.wait_for_acmd()
    one.route(two.ipv4)
    with one.adapter.sparing_the_sa():
        assert one.route(two.ipv4).route.dlid == two.lid
    assert not one.exists("/run/ibacm.sock")
