"""The client protocol, as stock ib_acme, librdmacm and raw sockets speak it."""

import re
import shutil
import signal
import socket
import struct
import subprocess
import sys

import pytest
from acmctl import metric
from daemon_tools import HERE, ON_SOCKET, QOS_POLICY, QOS_SERVICE, Librdmacm, start_through, status_field, wait_asleep
from harness import BUILD, STOCK_ACME, Topology, acm, clock, sa, wait_until


@pytest.fixture
def pair(lab):
    return lab.start_acmd("node1", "node2")


def test_ib_acme_resolves_every_kind_of_address_and_verifies_it(pair):
    one, two = pair
    for kind, dest in (("n", "node2"), ("i", two.ipv4), ("i", two.ipv6), ("l", two.lid), ("g", two.gid)):
        source = ["-s", "node1"] if kind == "n" else []
        output = one.run(STOCK_ACME, "-f", kind, *source, "-d", dest, "-v").stdout
        assert f"dgid: {two.gid}\n" in output and f"dlid: {two.lid}\n" in output
        assert "SA verification: success" in output


def test_ib_acme_without_delay_fails_until_the_path_is_cached(pair):
    def ask():
        return pair[0].run(STOCK_ACME, "-f", "n", "-s", "node1", "-d", "node2", "-c", check=False).stdout

    assert "No data available" in ask()
    wait_until(lambda: metric(pair[0], "cached_paths"), "the path to be cached")
    assert f"dlid: {pair[1].lid}\n" in ask()


def test_ib_acme_lists_endpoints_as_it_does_for_stock(make_lab):
    host = make_lab(topology=Topology().add("a", "4xQDR", None, "4xQDR")).host("a")
    addresses = "first mlx5_0 1 default\ndown mlx5_0 2 default\nsecond mlx5_0 3 default\n"
    listings = []
    for start in (host.start_stock, host.start_acmd):
        daemon = start(addresses=addresses)
        # Stock lists addresses in another order, and leaves the prefix length on an interface's.
        listings.append([sorted(re.split(r"(?:/\d+)?[,\n]", host.run(STOCK_ACME, flag).stdout))
                         for flag in ("-e", "-e2")])
        daemon.stop()
    assert listings[0] == listings[1]
    assert {"first", "second"} <= set(listings[1][0]) and "down" not in listings[1][0]


def test_ib_acme_reads_the_counters(pair):
    one = pair[0]
    for _ in range(3):
        assert one.resolve("node2").status == acm.OK
    for flags in (["-P"], ["-P1"], ["-Pall"], ["-Ps", "-f", "n", "-s", "node1"]):
        header, row, *_ = one.run(STOCK_ACME, *flags).stdout.splitlines()
        counters = dict(zip(reversed(header.split(",")), reversed(row.split(","))))
        assert (counters["Resolve Count"], counters["Route Cache Count"]) == ("3", "2"), flags


def test_librdmacm_gets_routes_with_and_without_hints(lab):
    one, two = lab.start_acmd("node1", "node2", options=ON_SOCKET)
    program = Librdmacm(one)
    assert program.route(two.ipv4) == program.route(two.ipv6) == lab.sa_path(one, two)
    small = {"mtu_selector": sa.EXACTLY, "mtu": 3}
    assert program.route(two.ipv4, sa.Path(**small)) == lab.sa_path(one, two, **small) != lab.sa_path(one, two)
    assert program.route(two.ipv4, sa.Path(rate_selector=sa.GREATER, rate=16)) is None


@pytest.mark.parametrize("mode", ["unix", "loop"])
def test_under_qos_librdmacm_needs_a_hint_and_other_clients_do_not(make_lab, mode):
    lab = make_lab(qos=QOS_POLICY)
    one, two = lab.start_acmd("node1", "node2", options=ON_SOCKET | {"server_mode": mode})
    program = Librdmacm(one)
    assert program.route(two.ipv4) is None
    assert program.route(two.ipv4, sa.Path(service_id=QOS_SERVICE)).sl == 3
    assert one.resolve(two.ipv4).path == lab.sa_path(one, two)
    assert "dlid" in one.run(STOCK_ACME, "-f", "n", "-s", "node1", "-d", "node2").stdout


def test_the_reply_names_the_source_only_where_the_daemon_chose_it(pair):
    one, two = pair
    assert one.resolve(two.ipv4).source == one.ipv4
    assert one.resolve("node2").source == "node1"
    assert one.resolve(two.ipv4, one.ipv4).source is None
    assert one.resolve(sa.Path(dlid=two.lid)).source is None


def test_failures_have_the_status_that_stock_gives(lab):
    one, two = lab.hosts[:2]
    name, source = acm.address_entry("node2", acm.DEST), acm.address_entry("node1", acm.SOURCE)
    requests = [
        acm.resolve_request("ghost", "node1"),
        acm.resolve_request("node2", "stranger"),
        acm.resolve_request(sa.Path(dlid=999)),
        acm.resolve_request(sa.Path(dgid="fe80::dead")),
        acm.resolve_request(sa.Path(dlid=two.lid, pkey=0x8123)),
        acm.resolve_request(sa.Path(dlid=two.lid, slid=999)),
        acm.resolve_request(sa.Path()),
        acm.resolve_request("nobody", "node1", flags=acm.NO_DELAY),
        acm.message(acm.RESOLVE, source),
        acm.message(acm.RESOLVE, source + source + name),
        acm.message(acm.RESOLVE, source + name + name),
        acm.message(acm.RESOLVE, acm.entry(9, acm.SOURCE, b"x") + name),
        acm.message(acm.RESOLVE, source + acm.entry(9, acm.DEST, b"x")),
        acm.message(acm.COUNTERS, data=(0, 9, 0)),
        acm.message(acm.ENDPOINT, data=(9, 0, 0)),
    ]
    statuses = []
    for start in (one.start_stock, one.start_acmd):
        daemon = start({"timeout": 1500, "retries": 0})
        with one.client() as client:
            statuses.append([client.ask(request).status for request in requests])
            lab.unplug(one)
            wait_until(lambda: not client.endpoints(), "the endpoints to go")
            assert client.resolve("node2", "node1", flags=acm.NO_DELAY).status == acm.ESRCADDR
        daemon.stop()
        lab.replug(one)
    assert statuses[0] == statuses[1]
    assert acm.OK not in statuses[1]


def test_a_request_may_arrive_byte_by_byte(lab, pair):
    one, two = pair
    with one.client() as client:
        for byte in acm.resolve_request("node2", "node1", tid=5):
            client.send(bytes([byte]))
            wait_asleep(one.daemon.pid)
        reply = client.receive()
    assert (reply.tid, reply.path) == (5, lab.sa_path(one, two))


def test_pipelined_requests_are_each_answered_and_a_slow_one_holds_up_none(lab, pair):
    one, two = pair
    with one.client() as client:
        client.send(acm.resolve_request("ghost", tid=1000))
        client.send(b"".join(acm.resolve_request("node2", tid=tid) for tid in range(300)))
        replies = [client.receive() for _ in range(300)]
    assert sorted(reply.tid for reply in replies) == list(range(300))
    assert {reply.path for reply in replies} == {lab.sa_path(one, two)}


def test_a_client_that_has_finished_writing_is_still_answered(pair):
    with pair[0].client() as client:
        client.send(acm.resolve_request("node2"))
        client.socket.shutdown(socket.SHUT_WR)
        assert client.receive().status == acm.OK
        assert client.socket.recv(1) == b""


def test_a_malformed_request_gets_a_status_and_keeps_the_connection(pair):
    with pair[0].client() as client:
        for tid, request in enumerate([(7, b""), (acm.RESOLVE, b"odd"), (acm.RESOLVE, bytes(72 * 9))]):
            reply = client.ask(acm.message(*request, tid=tid))
            assert (reply.status, reply.tid, reply.body) == (acm.EINVAL, tid, b"")
        assert client.resolve("node2").status == acm.OK
        assert client.counters()["error"] == 3


@pytest.mark.parametrize("junk", [b"GET / HTTP/1.0\r\n\r\n", acm.message(acm.RESOLVE, length=8),
                                  acm.message(acm.RESOLVE, length=65535)], ids=["http", "short", "long"])
def test_a_stream_that_cannot_be_framed_is_closed_alone(pair, junk):
    with pair[0].client() as good, pair[0].client() as bad:
        bad.send(acm.resolve_request("node2", tid=1) + junk)
        assert bad.receive().status == acm.OK
        assert bad.socket.recv(1) == b""
        assert good.resolve("node2").status == acm.OK


def test_an_endpoint_with_many_addresses_comes_in_one_long_reply(lab):
    names = [f"alias{number}" for number in range(900)]
    (one,) = lab.start_acmd("node1", addresses="".join(f"{name} mlx5_0 1 default\n" for name in names))
    with one.client() as client:
        assert set(names) <= set(client.endpoints()[0].addresses)


def ask_over_tcp(host, address, port):
    """The status of a resolve, or None where nothing listens there."""
    script = ("import socket, sys; from harness import acm\n"
              "try: connection = socket.create_connection((sys.argv[1], sys.argv[2]))\n"
              "except ConnectionRefusedError: print(-1)\n"
              "else: print(acm.Client(connection).resolve('node1').status)")
    status = int(host.run(sys.executable, "-c", script, address, port, env={"PYTHONPATH": str(HERE)}).stdout)
    return None if status < 0 else status


@pytest.mark.parametrize("options, loopback, outside, files", [
    ({}, None, None, {"ibacm.sock"}),
    ({"server_port": 6200}, acm.OK, None, {"ibacm.sock"}),
    ({"server_port": 6200, "server_mode": "unix"}, None, None, {"ibacm.sock"}),
    ({"server_port": 6200, "server_mode": "loop"}, acm.OK, None, {"ibacm.sock", "ibacm-tcp.port", "ibacm.port"}),
    ({"server_port": 6200, "server_mode": "open", "acme_plus_kernel_only": "yes"}, acm.OK, acm.OK, {"ibacm-tcp.port"}),
], ids=["default", "port", "unix", "loop", "open-kernel-only"])
def test_sockets_and_port_files_follow_the_options(lab, options, loopback, outside, files):
    one = lab.host("node1")
    one.up()
    (one.run_dir / "ibacm-tcp.port").write_text("1\n")
    (one.run_dir / "ibacm.port").symlink_to("ibacm-tcp.port")
    one.start_acmd(ON_SOCKET | options)
    assert {path.name for path in one.run_dir.glob("ibacm*")} == {"ibacm-unix.sock", "ibacm.pid"} | files
    ports = {name: int((one.run_dir / name).read_text()) for name in files if name.endswith(".port")}
    assert ports.get("ibacm-tcp.port", 6200) == 6200 != ports.get("ibacm.port")
    assert (ask_over_tcp(one, "127.0.0.1", 6200), ask_over_tcp(one, one.ipv4, 6200)) == (loopback, outside)
    assert "dlid" in one.run(STOCK_ACME, "-f", "l", "-d", one.lid).stdout
    assert (Librdmacm(one).route(one.ipv4) is not None) == ("ibacm.sock" in files)


def cached_requests(one, two):
    """Requests of each kind, asked until they are hits."""
    requests = [acm.resolve_request("node2", "node1"), acm.resolve_request("NODE2"), acm.resolve_request(two.ipv4),
                acm.resolve_request(two.ipv6, one.ipv6), acm.resolve_request(sa.Path(dgid=two.gid)),
                acm.resolve_request(sa.Path(dlid=two.lid)), acm.resolve_request(two.ipv4, hint=sa.Path(service_id=7))]
    with one.client() as client:
        assert all(client.ask(request).status == acm.OK for request in requests * 2)
    clock.sleep(0.5)  # For what the misses have set off.
    return requests


def undisturbed_pair(lab, *wrapper):
    """The kernel tells of each host name that is set on the machine, as every command of any other lab does."""
    one, two = lab.hosts[:2]
    two.start_acmd()
    start_through(one, "sh", "-c", 'mount --bind /dev/null /proc/sys/kernel/hostname && exec "$@"', "sh", *wrapper)
    return one, two


def test_a_hit_allocates_nothing(lab):
    counter = lab.folder / "count"
    counter.write_bytes(bytes(8))
    one, two = undisturbed_pair(lab, "sh", "-c", 'ALLOCATION_COUNT=$0 LD_PRELOAD=$1:$LD_PRELOAD exec "$2" "$3"', counter,
                                BUILD / "lib/liballocation_counter.so")
    requests = cached_requests(one, two)

    def allocations_during(requests):
        client.counters()
        before = counter.read_bytes()
        statuses = {client.ask(request).status for request in requests}
        return statuses, struct.unpack("=Q", counter.read_bytes())[0] - struct.unpack("=Q", before)[0]

    with one.client() as client:
        lab.reset_stats()
        statuses, count = allocations_during(requests * 50)
        # Twice a second, a probe in the background renews the evidence that the destination is there.
        assert statuses == {acm.OK} and count <= 16 * lab.stats().probes(one.name)
        statuses, count = allocations_during([acm.resolve_request(sa.Path(dlid=lab.host("node3").lid))])
        assert statuses == {acm.OK} and count > 0


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_hit_is_one_read_and_one_write(lab, tmp_path):
    one, two = undisturbed_pair(lab)
    requests = cached_requests(one, two) * 30
    with one.client() as client, subprocess.Popen(["strace", "-o", tmp_path / "calls", "-p", str(one.daemon.pid)],
                                                  stderr=subprocess.PIPE, text=True) as strace:
        try:
            if "not permitted" in strace.stderr.readline():
                pytest.skip("needs the right to trace")
            for request in requests:
                client.ask(request)
        finally:
            strace.send_signal(signal.SIGINT)
    calls = re.findall(r"^(\w+)\(", (tmp_path / "calls").read_text(), re.MULTILINE)
    others = [call for call in calls if not call.startswith("epoll_") or call == "epoll_ctl"]
    assert others.count("recvfrom") >= len(requests) and others.count("sendto") >= len(requests) - 1
    assert len(others) < 2 * len(requests) + 30


def test_an_idle_daemon_does_not_wake(lab):
    one, two = undisturbed_pair(lab)
    cached_requests(one, two)

    def sleeps_through_a_second():
        before = status_field(one.daemon.pid, "voluntary_ctxt_switches")
        clock.sleep(1.1)
        return status_field(one.daemon.pid, "voluntary_ctxt_switches") == before

    with one.client():
        wait_until(sleeps_through_a_second)
