"""The first answer for an address that has moved, is new, or cannot be had: with the real kernel's tables."""

import os

import pytest
from harness import acm, clock, wait_until
from resolving import SHORT_LEASE, outlive_lease, resolve_all, start, wait_heard

FLOATING = "10.0.7.7"
PATIENT = {"timeout": 60_000}  # Whatever waits for the peers fails the test.
LEASED = {"route_refresh": SHORT_LEASE}


def ip(host, command):
    host.run("ip", *command.split())


def float_to(new, old=None):
    new.up()
    if old:
        ip(old, f"address del {FLOATING}/16 dev ib0")
    ip(new, f"address add {FLOATING}/16 dev ib0")


def make_kernel_learn(host, address):
    host.run("bash", "-c", f"echo >/dev/udp/{address}/9")
    wait_until(lambda: "lladdr" in host.run("ip", "neighbour", "show", address).stdout, "the neighbour entry")


@pytest.mark.real_time  # The age of the entry is the kernel's.
def test_the_kernels_entry_is_used_without_asking_and_followed(lab):
    one, = start(lab, "node1", options=PATIENT)
    two, three = lab.hosts[1:3]
    float_to(two)
    make_kernel_learn(one, FLOATING)
    with one.client() as client:
        assert client.resolve(FLOATING, one.ipv4).path == lab.sa_path(one, two)
        float_to(three, two)
        ip(one, "neighbour flush all")
        make_kernel_learn(one, FLOATING)
        assert client.resolve(FLOATING, one.ipv4).path == lab.sa_path(one, three)
        assert client.counters()["addr_query"] == 0


@pytest.mark.parametrize("managed", [False, True])
@pytest.mark.parametrize("options, prompt", [(LEASED, "lease"), ({}, "verify")])
def test_a_move_that_the_kernel_has_missed_is_found(lab, options, prompt, managed):
    one, = start(lab, "node1", options=PATIENT | options)
    two, three = lab.hosts[1:3]
    float_to(two)
    if managed:
        ip(one, f"neighbour add {FLOATING} dev ib0 managed")
        make_kernel_learn(one, FLOATING)
    assert one.resolve(FLOATING).path == lab.sa_path(one, two)
    float_to(three, two)
    if prompt == "lease":
        outlive_lease()
    else:
        assert one.run("acmctl", "resolve", "--verify", FLOATING, check=False).returncode != 0
    assert one.resolve(FLOATING).path == lab.sa_path(one, three)
    assert ("managed" in one.run("ip", "neighbour", "show", FLOATING).stdout) == managed


@pytest.mark.parametrize("owner", ["acmd", "stock"])
def test_an_owner_confirms_its_name_by_unicast(lab, owner):
    far = lab.host("node2")
    if owner == "acmd":
        start(lab, "node2")
    else:
        far.start_stock()
    one, = start(lab, "node1", options=LEASED)
    assert one.resolve("node2").path == lab.sa_path(one, far)
    outlive_lease()
    lab.reset_stats()
    with lab.capture() as capture:
        assert one.resolve("node2").path == lab.sa_path(one, far)
        assert capture.wait_for("unicast", "node1").dlid == far.lid
    assert lab.stats().multicasts() == 0


def test_what_cannot_succeed_is_refused_without_asking(lab):
    one, = start(lab, "node1", options=PATIENT)
    ip(one, "route add 224.0.0.0/4 dev ib0")
    statuses = [reply.status for reply in resolve_all(one, ["239.1.1.1", "10.0.255.255", "localhost"])]
    assert statuses == [acm.EDESTADDR] * 3


def test_a_route_in_a_policy_table_counts(lab):
    one, two = lab.hosts[:2]
    two.up()
    ip(two, "address add 10.7.0.2/24 dev ib0")
    for command in ("address add 10.7.0.1/24 dev ib0 noprefixroute", "route add 10.7.0.0/24 dev ib0 table 100",
                    "rule add from 10.7.0.1 lookup 100"):
        ip(one, command)
    start(lab, "node1", options=PATIENT)
    assert one.resolve("10.7.0.2", "10.7.0.1").path == lab.sa_path(one, two)


def test_a_new_address_is_a_source_for_the_very_next_request(lab):
    one, two = start(lab, "node1", "node2")
    with one.client() as client:
        for n in range(1, 11):
            ip(one, f"address add 10.0.8.{n}/16 dev ib0")
            assert client.resolve(two.ipv4, f"10.0.8.{n}").path


def test_a_host_name_that_is_set_later_is_followed(lab):
    one, two = start(lab, "node1", "node2")

    def rename(name):
        two.run("nsenter", "--uts", "--target", str(two.daemon.pid), "sh", "-c",
                f"echo {name} >/proc/sys/kernel/hostname")

    rename("localhost")
    two.daemon.wait_for_log(f"serves {two.ipv4}")
    with two.client() as client:
        assert not [name for endpoint in client.endpoints() for name in endpoint.addresses if "localhost" in name]
    rename("renamed")
    two.daemon.wait_for_log("serves renamed")
    assert one.resolve("renamed").path == lab.sa_path(one, two)


def test_a_hosts_file_is_as_old_as_its_date(lab):
    one, two, three, _ = lab.hosts
    one.write_config({"addr_preload": "acm_hosts", "timeout": 200, "retries": 0} | LEASED,
                     hosts=f"node3 {two.gid}\n")
    one.start_acmd()
    start(lab, "node3")
    wait_heard(lab, one, two)
    assert one.resolve("node3").path == lab.sa_path(one, three)
    assert f"node3 {three.gid}" in one.run("acmctl", "cache", "export", "hosts").stdout
    three.daemon.stop()
    outlive_lease()
    one.run("acmctl", "reload")
    assert one.resolve("node3").status == acm.ETIMEDOUT
    clock.sleep(2)  # The file ages in real time until it is read, and must still be newer than node3's last word.
    os.utime(one.etc_dir / "ibacm_hosts.data")
    one.run("acmctl", "reload")
    assert one.resolve("node3").path == lab.sa_path(one, two)


def test_a_description_is_confirmed_by_its_own_record(lab):
    one, = start(lab, "node1", options={"addr_fallback": "sa"} | PATIENT | LEASED)
    two = lab.host("node2")
    assert one.resolve("node2").path == lab.sa_path(one, two)
    outlive_lease()
    lab.reset_stats()
    assert one.resolve("node2").path == lab.sa_path(one, two)
    assert lab.stats().sa("NodeRecord") >= 1 and lab.stats().multicasts() == 0


def behind_a_gateway(lab, options):
    one, two, gateway = lab.hosts[:3]
    start(lab, "node3")
    one.up()
    two.up()
    ip(two, "address add 10.9.0.2/16 dev ib0")
    ip(one, f"route add 10.9.0.0/16 via {gateway.ipv4}")
    two.start_stock()  # It announces nothing.
    wait_until(lambda: gateway.resolve("node2").path, "ibacm to answer")
    one.start_acmd(options)
    return one, two


def test_a_peer_behind_an_ip_gateway_is_found(lab):
    one, two = behind_a_gateway(lab, {"retries": 0, "timeout": 500})
    assert one.resolve("10.9.0.2", one.ipv4).path.dlid == two.lid
    assert "gateway" in one.run("acmctl", "resolve", "--json", "10.9.0.5", check=False).stdout


def test_librdmacm_does_not_wait_for_an_address_behind_a_gateway(lab):
    one, two = behind_a_gateway(lab, {**PATIENT, "librdmacm": "socket"})
    with one.client("ibacm.sock") as client:
        for address in ("10.9.0.5", "10.9.0.2"):
            assert client.resolve(address, one.ipv4).status == acm.ETIMEDOUT
        wait_until(lambda: "10.9.0.2" in one.run("acmctl", "cache", "list").stdout, "the owner's reply")
        assert client.resolve("10.9.0.2", one.ipv4).path.dlid == two.lid
