"""Our units under Debian's systemd, with an InfiniBand adapter."""

import re

import pytest
from rig.guest import wait_until
from rig.systemd import UNITS
from test_real_restarts import is_served, job_on_the_socket

FABRIC = {"adapters": (1, 1)}
DAC_READ_SEARCH, NET_ADMIN, NET_RAW, BPF = 1 << 2, 1 << 12, 1 << 13, 1 << 39

# As in 0.2.0, whose files in /run and whose hand-over are those of a daemon that runs as root today.
AS_ROOT = "[Service]\nUser=\nAmbientCapabilities=\nExecStartPre=\nExecStopPost=\n"
WITH_NETLINK = "[Socket]\nListenNetlink=rdma 4\n"


@pytest.fixture
def systemd(fabric):
    return fabric.hosts[0].boot_systemd()


def powers(systemd):
    return {name: (each["User"], int(each["CapPrm"], 16)) for name, each in systemd.processes().items()}


def set_drop_in(systemd, unit, text):
    systemd.host.run("mkdir", "-p", f"/run/units/{unit}.d")
    systemd.host.write(f"/run/units/{unit}.d/site.conf", text)
    systemd.systemctl("daemon-reload")


def test_the_confined_daemon_serves_the_kernel_and_its_peers(fabric, systemd):
    one, two = fabric.hosts
    without = one.connect(two)
    systemd.systemctl("start", "acmd.socket")
    one.run("ib_acme", "-e")
    wait_until(lambda: systemd.show("ActiveState") == "active", "the start")
    assert powers(systemd) == {"acmd": ("acmd", NET_ADMIN | NET_RAW | BPF), "rdma-keeper": ("acmd", NET_ADMIN),
                               "rdma-spare": ("acmd", NET_ADMIN)}
    assert systemd.processes()["acmd"]["Seccomp"] == "2"
    assert one.run("find", "/run", "-xdev", "-type", "d", "-user", "acmd").stdout == "/run/acmd\n"

    one.wait_for_acmd()
    two.start_acmd()
    assert one.connect(two).route == without.route
    with one.adapter.sparing_the_sa():
        assert one.connect(two).route == without.route
    assert (one.lid_of(two), two.lid_of(one)) == (two.lid, one.lid)
    assert one.acmctl("status")["findings"] == []
    assert "sockets" in one.acmctl("doctor", check=False)["passed"]

    systemd.systemctl("stop", "acmd")
    # Anything left unread in one of the sockets would start it again.
    assert (systemd.show("Result"), systemd.show("ActiveState")) == ("success", "inactive")
    assert one.sh("ls -d /run/ibacm*; find /run -xdev -user acmd") == "/run/ibacm-unix.sock\n"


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
    set_drop_in(systemd, "acmd.socket", WITH_NETLINK)  # As in a site's copy of ibacm.socket.
    systemd.systemctl("start", "acmd.socket")
    if trouble == "a bad file":
        one.write_config("retries many\n")
        assert systemd.systemctl("start", "acmd", check=False).returncode != 0
    else:
        one.write(drop_in, "[Service]\nCapabilityBoundingSet=~CAP_NET_ADMIN\nAmbientCapabilities=~CAP_NET_ADMIN\n")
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


def test_a_job_and_roots_files_outlast_the_upgrade_from_a_daemon_that_ran_as_root_and_the_way_back(fabric, systemd):
    one, two = fabric.hosts
    group = "ff15::1234"
    set_drop_in(systemd, "acmd.service", AS_ROOT)
    set_drop_in(systemd, "acmd.socket", WITH_NETLINK)
    one.options.update(log_file="/var/log/ibacm.log", lock_file="/var/log/ibacm.pid")
    job = job_on_the_socket(fabric, systemd)
    member = one.spawn("acmctl", "mcast", "join", "--create", group)
    wait_until(lambda: fabric.sm.members(group), "the join")
    one.sh("chmod 600 /etc/rdma/* /var/log/ibacm.log; chmod 700 /etc/rdma")
    assert one.run("stat", "-c", "%U", "/run/acmd/mcast.journal", "/run/acmd-keeper.sock").stdout == "root\n" * 2

    for starts, (drop_in, user) in enumerate([("", "acmd"), (AS_ROOT, "root")], 2):
        if user == "root":
            systemd.systemctl("stop", "acmd")  # By the unit that has lent the files.
        set_drop_in(systemd, "acmd.socket", "")
        set_drop_in(systemd, "acmd.service", drop_in)
        systemd.systemctl("restart", "acmd")
        assert powers(systemd)["acmd"][0] == user
        assert is_served(fabric, job) and is_served(fabric, one.job())
        assert job.connect(two).route.dlid == two.lid
        assert fabric.sm.members(group) == {one.gid} and member.running()
        assert one.read("/var/log/ibacm.pid").strip() == systemd.show("MainPID")
        log = one.read("/var/log/ibacm.log")
        assert log.count("is starting") == starts and "warning" not in log, log
        assert one.acmctl("status")["findings"] == []
    member.stop()
    wait_until(lambda: not fabric.sm.members(group), "the leave")


def test_a_start_beside_a_running_daemon_fails_and_leaves_its_files(fabric, systemd):
    one = fabric.hosts[0]
    one.start_acmd({"librdmacm": "socket"})
    set_drop_in(systemd, "acmd.service", "[Service]\nRestart=no\n")
    systemd.systemctl("mask", "--runtime", "acmd.socket")
    before = one.sh("ls -dil /run/ibacm.* /run/acmd /run/acmd-keeper.sock")
    assert systemd.systemctl("start", "acmd", check=False).returncode != 0
    assert "already running" in systemd.log()
    assert one.sh("ls -dil /run/ibacm.* /run/acmd /run/acmd-keeper.sock") == before
    one.stop_acmd()


def test_the_jobs_of_ibacm_outlast_the_start_of_acmd_and_the_swap_of_the_packages(fabric, systemd):
    one, two = fabric.hosts
    one.sh(f"""cd /run/units; cp /lib/systemd/system/ibacm.s* .; mkdir ibacm.service.d
        cp {UNITS}/ibacm-clients.conf ibacm.service.d; systemctl daemon-reload""")
    one.options["librdmacm"] = "socket"  # The job then takes no AF_IB address.
    # apt has removed ibacm's units by the time of the script, and left its daemon running.
    swap = f"""systemctl stop ibacm.socket; rm /run/units/ibacm.s[eo]*[et]; systemctl daemon-reload
        sh {UNITS.parent}/debian/acmd-ibacm.preinst install"""
    for change in ("systemctl start acmd", swap):
        systemd.systemctl("start", "ibacm")
        job = one.job()
        assert job.route(two.ipv4).route.dlid == two.lid
        assert "ESTAB" in one.run("ss", "-Hx", "src", "/run/ibacm-unix.sock").stdout

        one.sh(change)
        assert systemd.show("ActiveState", "ibacm") == "inactive"
        for _ in range(2):
            assert job.route(two.ipv4).route.dlid == two.lid
        systemd.systemctl("stop", "acmd.socket", "acmd")
        wait_until(lambda: powers(systemd) == {"rdma-keeper": ("acmd", 0)}, "only the holder to be left")
        job.process.kill()
        wait_until(lambda: not systemd.processes(), "the holder's end")


def check_openibds_hooks(systemd):
    """They free the devices, and start again what ran."""
    host, hook = systemd.host, UNITS.parent / "acmd-openibd"
    units = ("acmd.socket", "acmd", "acmd-map")
    holders = "find /proc/[0-9]*/fd -lname '/dev/infiniband/*' ! -user root 2>/dev/null || true"
    assert len({line.split("/")[2] for line in host.sh(holders).split()}) >= 2
    for _ in range(2):  # openibd may refuse the first time.
        host.run(hook, "pre-stop")
        assert host.sh(holders) == ""
    assert systemd.systemctl("is-active", *units, check=False).stdout == "inactive\n" * 3
    host.run(hook, "post-start")
    wait_until(lambda: systemd.systemctl("is-active", *units, check=False).stdout == "active\n" * 3, "the units")


def test_the_runbook_does_what_it_says_and_no_process_is_root(fabric, systemd, monkeypatch):
    """tests/packaging runs its commands that install packages."""
    one, two = fabric.hosts
    runbook = (UNITS.parents[1] / "docs/roll-out.md").read_text()
    observe, serve, publish, tenant, withdraw, leave = re.findall(r"```sh\n(?!apt-get)(.*?)```", runbook, re.DOTALL)
    two.start_acmd()
    job = one.job()
    route = job.connect(two).route

    def asks_the_sa():
        before = one.adapter.counters()
        assert job.route(two.ipv4).route == route
        return (one.adapter.counters() - before).path_requests > 0

    one.sh(observe)
    assert asks_the_sa() and asks_the_sa()
    one.sh(serve)
    job.route(two.ipv4)
    assert not asks_the_sa()

    # node0 becomes the SM's host, so that one systemd has all units. The map's folder is as 0.2.0 left it.
    monkeypatch.setattr(fabric.sm, "standby", one)
    monkeypatch.setattr(fabric.sm, "host", fabric.sm.host)
    fabric.sm.fail_over()
    one.sh("umask 022; mkdir -p /var/lib/acmd-map/ffff; cd /var/lib/acmd-map; touch .lock; chmod 600 .lock")
    one.sh(publish)
    wait_until(lambda: "whole" in one.run("acmd-map", "status", check=False).stdout, "the map")
    one.sh(tenant)
    check_openibds_hooks(systemd)
    wait_until(lambda: "whole" in one.run("acmd-map", "status", check=False).stdout, "the map")
    systemd.systemctl("restart", "acmd")  # Or it may look for the publisher only in a minute.
    one.wait_for_acmd()
    job.route(two.ipv4)
    wait_until(lambda: "acmd-fetch" in systemd.processes(), "the daemon to find the publisher")
    running = powers(systemd)
    assert {name: running[name] for name in ("acmd-fetch", "acmd-map", "acmd-serve")} == {
        "acmd-fetch": ("acmd", 0), "acmd-map": ("acmd-map", DAC_READ_SEARCH), "acmd-serve": ("acmd-map", 0)}
    processes = systemd.processes()
    for helper, parent in (("acmd-fetch", "acmd"), ("acmd-serve", "acmd-map")):
        assert int(processes[helper]["Seccomp_filters"]) == int(processes[parent]["Seccomp_filters"]) + 1
        assert not any("infiniband" in name for name in one.descriptors(int(processes[helper]["Pid"])))
        # The parent may make a unix socket, but its user may not give systemd orders. Root, in the same place, may.
        beside = ["nsenter", "--mount", "--target", processes[parent]["Pid"]]
        order = ["systemctl", "start", "idle.target"]
        one.run(*beside, *order)
        assert one.run(*beside, "setpriv", "--reuid", parent, *order, check=False).returncode != 0

    one.write_config({"fabric_map": "/var/lib/acmd-map"})  # Which is now acmd-map's.
    systemd.systemctl("restart", "acmd")  # With nothing cached.
    one.wait_for_acmd()
    assert one.lid_of(f"gid:{two.gid}") == two.lid  # Only a question makes it read the map.
    wait_until(lambda: one.acmctl("status")["fabric_map"][0].get("whole"), "the map from the folder")

    one.sh(withdraw)
    assert "withdrawn" in one.run("acmd-map", "status", check=False).stdout
    one.sh(leave)
    assert "acmd-serve has ended" not in systemd.log()
    assert not {"acmd", "acmd-map"} & set(systemd.processes())
    assert one.sh("find /etc/systemd/system -type l") == ""
    assert job.connect(two).route == route
    fabric.sm.kill()
