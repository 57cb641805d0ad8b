"""The set-ups of docs/containers.md. A job's container has no capability."""

import re

import pytest
from harness import BUILD

FABRIC = {"adapters": (1, 1, 1)}
SIDECAR = ("net_raw", "ipc_lock")


def assert_served(container, peer, route):
    assert container.connect(peer).route == route
    with container.adapter.sparing_the_sa():
        assert container.connect(peer).route == route


def test_a_container_on_the_hosts_network_is_served_with_nothing_mounted(fabric):
    host, _, peer = fabric.hosts
    container = host.container()
    route = container.connect(peer).route
    host.start_acmd()
    assert container.sh("ls /run") == ""
    assert_served(container, peer, route)


def test_the_daemon_serves_the_kernel_from_a_container_on_the_hosts_network(fabric):
    host, _, peer = fabric.hosts
    route = host.connect(peer).route
    host.container(capabilities=("net_admin", *SIDECAR)).start_acmd()
    assert_served(host, peer, route)
    assert_served(host.container(), peer, route)


def test_a_pod_with_its_own_adapter_is_served_by_a_sidecar(fabric):
    host, pod, peer = fabric.hosts
    pod.options["librdmacm"] = "socket"
    application = pod.container("/run")
    route = application.connect(peer).route
    fabric.forget_neighbours()
    host.start_acmd()
    sidecar = pod.container("/run", SIDECAR)
    daemon = sidecar.start_acmd()
    assert_served(application, peer, route)
    assert (application.lid_of(host), host.lid_of(pod)) == (host.lid, pod.lid)

    status = application.acmctl("status")
    assert (status["kernel"], status["librdmacm"]["way"], status["findings"]) == (False, "socket", [])
    assert "rejects" not in daemon.log()


def test_by_default_a_pods_programs_get_the_addresses_that_they_get_with_no_daemon(fabric):
    """Both take the first result of rdma_getaddrinfo."""
    _, pod, peer = fabric.hosts

    def scenario():
        listing = pod.run("fi_info", "-v", "-p", "verbs", "-t", "FI_EP_MSG", "-n", peer.ipv4, "-P", 9228).stdout
        return re.findall(r"dest_addr: (\S+)", listing), pod.connect(peer)

    addresses, outcome = fabric.both_ways(scenario, pod, peer)
    assert addresses[0] == f"fi_sockaddr_in://{peer.ipv4}:9228" and outcome.route.dlid == peer.lid
    assert not pod.exists("/run/ibacm.sock") and "'librdmacm socket'" in pod.run("acmctl", "status").stdout


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_pods_job_outlives_the_sidecars_daemon(fabric, end):
    _, pod, peer = fabric.hosts
    pod.options["librdmacm"] = "socket"
    sidecar = pod.container("/run", SIDECAR)
    daemon = sidecar.start_acmd()
    with pod.container("/run").job() as job:
        route = job.connect(peer).route
        getattr(daemon, end)()
        assert job.connect(peer).route == route
        sidecar.start_acmd()
        assert job.connect(peer).route == route


def test_libacmd_and_acmctl_need_one_folder_also_after_a_restart(fabric):
    host, peer, _ = fabric.hosts
    peer.start_acmd()
    systemd = host.boot_systemd()
    systemd.systemctl("start", "acmd")
    container = host.container("/run/acmd")
    for _ in range(2):
        host.wait_for_acmd()
        assert container.run(BUILD / "bin/example_resolve", peer).stdout.startswith(f"{peer}: LID {peer.lid},")
        container.run("acmctl", "mcast", "join", "--create", "ff15::1234", "--", "true")
        assert container.lid_of(peer) == peer.lid
        systemd.systemctl("stop", "acmd.socket", "acmd")
        systemd.systemctl("start", "acmd")
