"""Which way librdmacm goes. tests/kernel has the same on a real kernel."""

import re

import pytest
from harness import acm, sa
from jobs import Job, status_of
from test_kernel_requests import Kernel

FAR_GID = "fe80::99"
ONLY = ("; the socket answers only for addresses that IPoIB cannot resolve, "
        "unless the option file says 'librdmacm socket'")


@pytest.fixture
def one(lab):
    """A host whose kernel can ask the daemon."""
    kernel = Kernel(lab.host("node1"))
    with kernel.socket:
        kernel.start_acmd()
        yield kernel.host


def way(host):
    """What status says, which the socket's presence must bear out."""
    choice = status_of(host)["librdmacm"]
    assert (host.run_dir / "ibacm.sock").exists() == (choice["way"] == "socket")
    host.daemon.wait_for_log(re.escape(f"librdmacm goes through the {choice['way']}, since {choice['reason']}"))
    return f"{choice['way']}: {choice['reason']}"


def reloaded(host, *files, **more):
    host.write_config(*files, **more)
    host.run("acmctl", "reload")
    return way(host)


def test_by_default_librdmacm_finds_no_socket_and_tools_do(one):
    assert way(one).startswith("kernel: the kernel can ask")
    assert Job(one).route(one.ipv4) is None
    assert one.resolve(one.ipv4).status == acm.OK
    assert "librdmacm  goes through the kernel, since" in one.run("acmctl", "status").stdout
    assert "sockets" in one.run("acmctl", "doctor", "--json").stdout.partition('"findings"')[0]


def test_no_socket_is_offered_unasked_even_where_the_kernel_cannot_ask(lab):
    (one,) = lab.start_acmd("node1")
    assert way(one).startswith("kernel: no IP address needs the socket") and "'librdmacm socket'" in way(one)
    assert reloaded(one, {"librdmacm": "kernel"}) == "kernel: the option librdmacm is kernel"


@pytest.mark.parametrize("mode", ["unix", "loop"])
def test_by_default_the_socket_answers_only_what_ipoib_cannot_resolve(lab, mode):
    one, two, gateway = lab.hosts[:3]
    two.run("ip", "addr", "add", "10.8.0.2/16", "dev", "ib0")
    one.run("ip", "route", "add", "10.8.0.0/16", "dev", "ib0")
    one.run("ip", "route", "add", "10.9.0.0/16", "via", gateway.ipv4)
    on_link, beyond = [one.ipv4, two.ipv4, "10.8.0.2"], ["10.9.0.2"]
    one.write_config(hosts=f"10.9.0.2 {two.gid}\n10.7.0.2 {two.gid}\n")
    two.start_acmd()
    options = {"server_mode": mode, "addr_preload": "acm_hosts"}
    one.start_acmd(options)
    assert way(one).endswith(ONLY)
    job = Job(one)
    assert [job.route(address) for address in on_link] == [None] * len(on_link)
    assert [job.route(address).dlid for address in beyond] == [two.lid]
    with one.client("ibacm.sock") as client:
        assert client.resolve(sa.Path(dgid=two.gid)).status == acm.ENODATA
        assert client.resolve(two.ipv4, one.ipv4).status == acm.ENODATA
        assert client.resolve("10.7.0.2", one.ipv4).path.dlid == two.lid  # There is no route to it.

    assert reloaded(one, options | {"librdmacm": "socket"}) == "socket: the option librdmacm is socket"
    assert [job.route(address).dlid for address in on_link + beyond] == [one.lid, two.lid, two.lid, two.lid]


def test_the_options_decide_at_a_reload_and_a_job_survives_the_change(one):
    assert reloaded(one, {"librdmacm": "socket", "acme_plus_kernel_only": "no"}).startswith("socket: the option")
    job = Job(one)
    assert job.route(one.ipv4).dlid == one.lid
    assert reloaded(one, {"librdmacm": "socket", "acme_plus_kernel_only": "yes"}).startswith("kernel: acme_plus")
    assert job.carries_on_alone(one.ipv4)
    assert reloaded(one, {"acme_plus_kernel_only": "no"}).startswith("kernel: the kernel can ask")


@pytest.mark.parametrize("options, expected", [
    ({"server_mode": "loop"}, "socket: server_mode is loop"),
    ({"server_mode": "open"}, "socket: server_mode is open"),
    ({"server_port": 6200}, "kernel: the kernel can ask"),
])
def test_a_published_tcp_port_means_the_socket(lab, options, expected):
    kernel = Kernel(lab.host("node1"))
    with kernel.socket:
        kernel.start_acmd(options)
        assert way(kernel.host).startswith(expected)


def test_an_address_that_no_interface_has_needs_the_socket_until_one_has_it(one):
    addresses = f"name mlx5_0 1 default\n{one.ipv4} mlx5_0 1 default\n"
    assert reloaded(one, "", addresses).startswith("kernel")
    addresses += "10.7.0.1 mlx5_0 1 default\n"
    assert reloaded(one, "", addresses) == f"socket: 10.7.0.1 in the address file is on no IPoIB interface{ONLY}"
    assert Job(one).route("10.7.0.1").dlid == one.lid

    one.run("ip", "addr", "add", "10.7.0.1/24", "dev", "ib0")
    one.daemon.wait_for_log(r"(?s)through the socket.*through the kernel")
    assert way(one).startswith("kernel")
    one.run("ip", "addr", "del", "10.7.0.1/24", "dev", "ib0")
    one.daemon.wait_for_log(r"(?s)through the socket.*through the socket")
    assert way(one).startswith("socket")
    assert reloaded(one, {"support_ips_in_addr_cfg": 0}).startswith("kernel")


def test_a_host_beyond_ipoibs_links_needs_the_socket(one):
    for prefix in ("10.7.0.9/23", "10.7.0.10/30", "10.9.0.1/32", "fd00:7::1/64"):
        one.run("ip", "addr", "add", prefix, "dev", "ib0", *(["nodad"] if ":" in prefix else []))
    one.daemon.wait_for(lambda: "fd00:7::1" in str(status_of(one)["endpoints"]), "seeing the addresses")
    near = ["name", "10.7.0.0", "10.7.1.255", "10.9.0.1", "fd00:7::ffff:1"]

    def with_hosts(*addresses):
        return reloaded(one, {"addr_preload": "acm_hosts"}, hosts="".join(f"{each} {FAR_GID}\n" for each in addresses))

    assert with_hosts(*near).startswith("kernel")
    for far in ("10.6.255.255", "10.7.2.0", "10.9.0.2", "a07::1", "fd00:7:0:1::"):
        assert with_hosts(*near, far) == f"socket: {far} in the hosts file is on no IPoIB link{ONLY}"
    # What an unreadable file held stays in force.
    (one.etc_dir / "ibacm_hosts.data").unlink()
    one.run("acmctl", "reload", check=False)
    assert way(one).startswith("socket")
    assert reloaded(one, "").startswith("kernel")


def test_a_socket_that_cannot_be_made_at_a_reload_is_reported_and_tried_again(one):
    (one.run_dir / "ibacm.sock").write_text("")
    one.write_config({"librdmacm": "socket"})
    one.run("acmctl", "reload")
    assert "/run/ibacm.sock is in the way" in str(status_of(one)["findings"])
    (one.run_dir / "ibacm.sock").unlink()
    assert reloaded(one).startswith("socket") and status_of(one)["findings"] == []
