"""From the bytes of the kernel's netlink requests to OpenSM's answers. The test plays the kernel."""

import contextlib
import dataclasses
import ipaddress
import itertools
import re
import select
import signal
import socket
import struct
import sys
from pathlib import Path

import pytest
from harness import BUILD, Topology, clock, sa, wait_until
from harness.process import PATIENCE
from harness.qos import qos_policy

PRELOAD = {"LD_PRELOAD": str(BUILD / "tests/netlink_stand_in.so")}
KERNELS_PORT = 0x7FFFFF00
GROUP_MASK = 4

RESOLVE, SET_TIMEOUT, IP_RESOLVE = 0x1000, 0x1001, 0x1002
REQUEST, FAILED, MANDATORY = 1, 0x100, 0x2000
PATH_RECORD, TIMEOUT, SERVICE_ID, DGID, SGID, TCLASS, PKEY, QOS_CLASS, IPV4, IPV6 = range(1, 11)
ANY_USE, ONE_WAY, BOTH_WAYS = range(3)
FLAGS_FOR_USE = {ANY_USE: 0x2B, ONE_WAY: 0x0A, BOTH_WAYS: 0x2B}
TCP_SERVICE = 0x0106_0000
NO_PATH = b""  # A reply that succeeds and holds no record. The kernel then fails the request, and spares the SA.
SHORT, DEFAULT, LONG = 200, 2000, 12000  # The kernel's time-outs, in milliseconds.

sequences = itertools.count(1)


def attribute(kind, value):
    return struct.pack("=HH", 4 + len(value), kind | MANDATORY) + value + bytes(-len(value) % 4)


def request(kind, payload):
    return struct.pack("=IHHII", 16 + len(payload), kind, REQUEST, next(sequences), 0) + payload


def path_request(port, dgid, use=BOTH_WAYS, pkey=0xFFFF, service_id=None, tclass=None, qos_class=None, more=b""):
    numbers = [(SERVICE_ID, "=Q", service_id), (TCLASS, "=B", tclass), (PKEY, "=H", pkey), (QOS_CLASS, "=H", qos_class)]
    return request(RESOLVE, struct.pack("=64sBBxx", port.device.encode(), port.number, use)
                   + attribute(DGID, sa.gid_bytes(dgid)) + attribute(SGID, sa.gid_bytes(port.gid))
                   + b"".join(attribute(kind, struct.pack(form, value)) for kind, form, value in numbers
                              if value is not None) + more)


def netlink_socket_on(host):
    ours, theirs = socket.socketpair()
    script = ("import socket as s, sys; made = s.socket(s.AF_NETLINK, s.SOCK_RAW, s.NETLINK_USERSOCK);"
              "s.send_fds(s.socket(fileno=int(sys.argv[1])), [b'.'], [made.fileno()])")
    with ours:
        with theirs:
            host.spawn(sys.executable, "-S", "-c", script, theirs.fileno(), pass_fds=[theirs.fileno()])
        made = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
    made.settimeout(PATIENCE)
    return made


def multicast(sender, message):
    with contextlib.suppress(ConnectionRefusedError):  # The group has it; only port 0 does not exist.
        sender.sendto(message, (0, GROUP_MASK))


class Kernel:
    def __init__(self, host):
        self.host = host
        self.socket = netlink_socket_on(host)
        self.socket.bind((KERNELS_PORT, 0))
        self.unread = b""
        self.timeout = DEFAULT

    def start_acmd(self, *args, **environment):
        self.host.start_acmd(*args, env=PRELOAD | environment)
        self.take_probe()
        return self

    def take_probe(self):
        """A daemon that starts refuses a request that was never made, and then sets the time-out."""
        assert self.socket.recv(999) == struct.pack("=IHHII", 16, RESOLVE, FAILED, 0, 0)
        self.wait_for_timeout(SHORT)

    def take_message(self):
        """The next reply, or None where the next message sets the time-out."""
        self.unread = self.unread or self.socket.recv(1 << 16)
        size, kind, flags = struct.unpack_from("=IHH", self.unread)
        message, self.unread = self.unread[:size], self.unread[size:]
        assert size == len(message)
        if kind != SET_TIMEOUT:
            return message
        *header, self.timeout = struct.unpack("=16xHHI", message)
        assert (flags, header) == (REQUEST, [8, TIMEOUT])
        return None

    def wait_for_timeout(self, milliseconds):
        while self.timeout != milliseconds:
            assert self.take_message() is None

    def counted(self, metric):
        """What is not zero, by its one label."""
        lines = re.findall(rf'^acmd_{metric}_total{{\w+="(\w+)"}} ([1-9]\d*)', self.host.run("acmctl", "metrics").stdout,
                           re.MULTILINE)
        return {label: int(count) for label, count in lines}

    def unread_by_listeners(self):
        """How many bytes wait in each socket of the group."""
        sockets = [line.split() for line in self.host.run("cat", "/proc/net/netlink").stdout.splitlines()[1:]]
        return [int(fields[4]) for fields in sockets
                if int(fields[1]) == socket.NETLINK_USERSOCK and int(fields[3], 16) & GROUP_MASK]

    def send(self, message):
        multicast(self.socket, message)

    def reply_to(self, message):
        """The one attribute of the next reply, NO_PATH, or None for a refusal."""
        while not (reply := self.take_message()):
            pass
        size, kind, flags, sequence = struct.unpack_from("=IHHI", reply)
        assert (kind, sequence) == struct.unpack_from("=4xH2xI", message)
        if flags == FAILED:
            return None
        assert flags == 0
        if (size, kind) == (16, RESOLVE):
            return NO_PATH
        assert struct.unpack_from("=HH", reply, 16) == (size - 16, PATH_RECORD if kind == RESOLVE else DGID)
        return reply[20:]

    def ask(self, message):
        self.send(message)
        return self.reply_to(message)

    def path(self, dest, port=None, use=BOTH_WAYS, **fields):
        data = self.ask(path_request(port or self.host.port, dest if isinstance(dest, str) else dest.gid, use, **fields))
        if not data:
            return data
        assert struct.unpack("=II64x", data) == (FLAGS_FOR_USE[use], 0)
        return sa.Path.unpack(data[8:])

    def gid(self, address, interface="ib0"):
        index = int(self.host.run("ip", "-o", "link", "show", interface).stdout.split(":")[0])
        raw = ipaddress.ip_address(address).packed
        data = self.ask(request(IP_RESOLVE, struct.pack("=I", index) + attribute(IPV4 if len(raw) == 4 else IPV6, raw)))
        return data and sa.gid_text(data)


@pytest.fixture
def kernel(lab):
    return Kernel(lab.host("node1")).start_acmd()


def path_queries(lab):
    return lab.stats().sa("PathRecord")


def test_a_connection_gets_opensms_path(lab, kernel):
    fields = {"service_id": TCP_SERVICE + 4420, "qos_class": 0}
    expected = lab.sa_path(kernel.host, lab.host("node2"), **fields)
    assert expected and kernel.path(lab.host("node2"), **fields) == expected
    assert kernel.path(lab.host("node2"), use=ANY_USE, **fields) == expected  # As Linux asks since 6.1.


def test_ipoib_gets_a_one_way_path(lab, kernel):
    expected = lab.sa_path(kernel.host, lab.host("node2"), reversible=None, tclass=0)
    assert expected and kernel.path(lab.host("node2"), use=ONE_WAY, tclass=0) == expected


def test_the_kernel_and_clients_share_one_cached_path(lab, kernel):
    far = lab.host("node2")
    kernel.host.daemon.wait_for_log("has QoS off")
    assert kernel.host.resolve(sa.Path(dgid=far.gid, reversible=1)).path
    lab.reset_stats()
    for port in (988, 2049, 4420):
        fields = {"service_id": TCP_SERVICE + port, "qos_class": 0}
        assert kernel.path(far, **fields) == lab.sa_path(kernel.host, far, **fields)
    assert path_queries(lab) == 0


def test_the_qos_policy_sees_service_id_and_class(make_lab):
    lab = make_lab(qos=qos_policy(storage=({"service-id": hex(TCP_SERVICE + 4420)}, {"sl": 3}),
                                  urgent=({"qos-class": 104}, {"sl": 5})))
    kernel, far = Kernel(lab.host("node1")).start_acmd(), lab.host("node2")
    for port, qos_class, sl in [(4420, 0, 3), (988, 104, 5), (988, 0, 0)] * 2:
        fields = {"service_id": TCP_SERVICE + port, "qos_class": qos_class}
        path = kernel.path(far, **fields)
        assert path.sl == sl
        assert path == lab.sa_path(kernel.host, far, **fields)


def test_the_request_names_device_port_and_partition(make_lab):
    lab = make_lab(topology=Topology().add("a", "4xEDR", "1xSDR").add("a", device="mlx5_1").add("b"),
                   partitions="Default=0x7fff: ALL=full; storage=0x5: ALL=full;")
    kernel, far = Kernel(lab.host("a")).start_acmd(), lab.host("b")
    assert len(kernel.host.ports) == 3
    for port, pkey in itertools.product(kernel.host.ports, (0xFFFF, 0x8005)):
        expected = lab.sa_path(port, far, pkey=pkey)
        assert expected and kernel.path(far, port, pkey=pkey) == expected


def test_routed_destinations_are_left_to_a_second_listener(lab, kernel):
    far, routed = lab.host("node2"), "fec0:0:0:7::9"
    with netlink_socket_on(kernel.host) as ibarr:
        ibarr.bind((0, GROUP_MASK))
        assert "another program" in kernel.host.run("acmctl", "status").stdout
        assert "acmd_kernel_other_listeners 1" in kernel.host.run("acmctl", "metrics").stdout
        lab.reset_stats()
        left = path_request(kernel.host.port, routed)
        kernel.send(left)
        kernel.send(request(IP_RESOLVE, struct.pack("=I", 999) + attribute(IPV4, bytes([10, 9, 0, 1]))))
        kernel.wait_for_timeout(LONG)
        assert kernel.path(far) == lab.sa_path(kernel.host, far)
        assert kernel.reply_to(left) is None  # Once the kernel's own time-out would have ended it.
        assert path_queries(lab) == 1 and kernel.counted("kernel_requests") == {"answered": 1, "routed": 2}
    assert "another program" not in kernel.host.run("acmctl", "status").stdout
    assert not kernel.path(routed) and path_queries(lab) == 2


def test_what_cannot_be_answered_is_refused(lab, kernel):
    far = lab.host("node2")
    assert kernel.path(far, pkey=0x8123) is None
    assert kernel.path(far, more=attribute(99, b"new!")) is None
    assert kernel.ask(request(RESOLVE, b"\xff" * 20)) is None
    assert kernel.path(far) == lab.sa_path(kernel.host, far)


def test_only_the_sas_fresh_no_path_keeps_the_kernel_from_asking_it(lab, kernel):
    lab.reset_stats()
    assert kernel.path("fe80::dead") == NO_PATH and path_queries(lab) == 1
    clock.sleep(1)
    assert kernel.path("fe80::dead") is None  # The port may have come since.
    assert kernel.counted("kernel_requests") == {"no_path": 1, "refused": 1}


def test_ipoib_gets_no_path_on_evidence_from_before_its_request(lab, kernel):
    far = lab.host("node2")
    assert kernel.path(far) and kernel.path(far, use=ONE_WAY)
    lab.reset_stats()
    for _ in range(3):
        assert kernel.path(far, use=ONE_WAY).dlid == far.lid
    assert (lab.stats().probes("node1"), path_queries(lab)) == (3, 0)


def test_the_first_request_under_an_adapters_new_name_is_answered(lab, kernel):
    renamed = dataclasses.replace(kernel.host.port, device="site_ib0")
    assert kernel.path(lab.host("node2"), renamed) == lab.sa_path(kernel.host, lab.host("node2"))


def test_a_request_for_an_adapter_in_another_namespace_is_no_failure(lab, kernel):
    assert kernel.path(lab.host("node2"), lab.host("node3").port) is None
    assert kernel.counted("kernel_requests") == {"foreign": 1}
    assert kernel.counted("answers") == {}


def test_requests_that_wait_together_are_answered_in_one_datagram(lab, kernel):
    port, far = kernel.host.port, lab.host("node2")
    expected = kernel.path(far)
    messages = [path_request(port, far.gid) for _ in range(50)]
    kernel.host.daemon.signal(signal.SIGSTOP)
    wait_until(lambda: "T (stopped)" in Path(f"/proc/{kernel.host.daemon.pid}/status").read_text())
    for message in messages:
        kernel.send(message)
    kernel.host.daemon.signal(signal.SIGCONT)
    kernel.unread = kernel.socket.recv(1 << 16)
    assert len(kernel.unread) == 92 * len(messages)
    assert [sa.Path.unpack(kernel.reply_to(message)[8:]) for message in messages] == [expected] * len(messages)


def test_a_request_that_the_sa_leaves_unanswered_is_refused_and_dropped(lab):
    kernel = Kernel(lab.host("node1")).start_acmd({"timeout": 60000})
    lab.drop("sa", attribute="PathRecord")
    assert kernel.path(lab.host("node2")) is None
    assert kernel.counted("kernel_requests") == {"too_slow": 1}


def test_stopping_refuses_open_requests(lab, kernel):
    lab.drop("sa", attribute="PathRecord")
    lab.reset_stats()
    message = path_request(kernel.host.port, lab.host("node2").gid)
    kernel.send(message)
    wait_until(lambda: path_queries(lab))
    assert kernel.host.daemon.stop() == 0
    assert kernel.reply_to(message) is None
    kernel.wait_for_timeout(DEFAULT)
    assert not kernel.unread and not select.select([kernel.socket], [], [], 0)[0]


def waiting_request(lab, kernel):
    lab.drop("sa", attribute="PathRecord")
    message = path_request(kernel.host.port, lab.host("node2").gid)
    kernel.send(message)
    kernel.wait_for_timeout(LONG)
    return message


def test_the_time_out_is_long_only_while_a_request_waits(lab, kernel):
    message = waiting_request(lab, kernel)
    lab.heal()
    assert kernel.reply_to(message) and kernel.timeout == SHORT


def test_the_keeper_shortens_the_time_out_of_a_hung_daemon_which_lengthens_it_again(lab, kernel):
    waiting_request(lab, kernel)
    kernel.host.daemon.signal(signal.SIGSTOP)
    kernel.wait_for_timeout(SHORT)
    kernel.host.daemon.signal(signal.SIGCONT)
    kernel.wait_for_timeout(LONG)


def test_the_kernels_timer_is_reset_where_it_may_have_stayed_long(lab, kernel):
    def resets():
        """Only a time-out that differs moves that timer."""
        kernel.send(path_request(kernel.host.port, kernel.host.gid))
        timeouts = []
        while not kernel.take_message():
            timeouts.append(kernel.timeout)
        return timeouts[:2] == [SHORT + 1, SHORT]

    assert resets(), "the last daemon may have left it long"
    assert not resets()
    with netlink_socket_on(kernel.host) as other_listener:
        other_listener.bind((0, GROUP_MASK))
        assert kernel.ask(path_request(kernel.host.port, "fec0:0:0:7::9")) is None
    assert resets(), "the other listener may have answered"


def test_the_keeper_restores_the_time_out_of_a_killed_daemon(lab, kernel):
    waiting_request(lab, kernel)
    kernel.host.daemon.kill()
    kernel.wait_for_timeout(SHORT)
    assert kernel.unread_by_listeners() == [], "the kernel would wait for a listener before each request"
    kernel.wait_for_timeout(DEFAULT)


def test_with_no_keeper_the_time_out_is_never_above_the_kernels_own(lab):
    kernel = Kernel(lab.host("node1"))
    kernel.host.start_acmd(args=["--no-keeper"], env=PRELOAD)
    kernel.take_probe()
    lab.drop("sa", attribute="PathRecord")
    kernel.send(path_request(kernel.host.port, lab.host("node2").gid))
    assert kernel.take_message() is None and kernel.timeout == DEFAULT


def test_paths_come_from_an_sm_that_took_over_with_no_event(lab):
    kernel = Kernel(lab.host("node1")).start_acmd({"timeout": 100, "retries": 0}, ACMLAB_NO_SM_CHANGE="1")
    lab.sm("failover", keep=True)
    assert kernel.path(lab.host("node2")) == lab.sa_path(kernel.host, lab.host("node2"))


def test_addresses_come_from_peers_and_the_hosts_file(lab):
    near, far = lab.host("node1"), lab.host("node2")
    near.write_config(hosts="10.7.0.1 fe80:0:0:7::71\nfd07::1 fe80:0:0:7::72\n")
    kernel = Kernel(near).start_acmd({"addr_preload": "acm_hosts", "timeout": 100, "retries": 0})
    far.start_acmd()
    lab.reset_stats()
    assert kernel.gid("10.7.0.1") == "fe80:0:0:7::71"
    assert kernel.gid("fd07::1") == "fe80:0:0:7::72"
    assert kernel.gid(far.ipv4) == far.gid
    assert kernel.gid("10.7.0.2") is None
    assert path_queries(lab) == 0


def test_a_sender_in_user_space_is_ignored(lab, kernel):
    lab.reset_stats()
    with netlink_socket_on(kernel.host) as user:
        multicast(user, path_request(kernel.host.port, lab.host("node3").gid))
    assert kernel.path(lab.host("node2"))
    assert path_queries(lab) == 1


def test_requests_that_follow_each_other_closely_are_checked_like_any(lab, kernel):
    message = path_request(kernel.host.port, lab.host("node2").gid)
    expected = kernel.ask(message)
    with netlink_socket_on(kernel.host) as user:
        for _ in range(20):
            multicast(user, message)
            assert kernel.ask(message) == expected
            kernel.send(message + bytes(1000))
            assert kernel.ask(message) == expected
    assert kernel.counted("kernel_requests") == {"answered": 41}
    assert kernel.counted("dropped") == {"kernel_wrong_sender": 20, "kernel_malformed": 20}


def test_an_overflow_costs_only_the_requests_that_it_lost(lab, kernel):
    daemon = kernel.host.daemon
    daemon.signal(signal.SIGSTOP)
    for _ in range(200):
        kernel.send(bytes(100_000))
    daemon.signal(signal.SIGCONT)
    daemon.wait_for_log("missed requests of the kernel")
    wait_until(lambda: kernel.unread_by_listeners() == [0])
    assert kernel.path(lab.host("node2")) == lab.sa_path(kernel.host, lab.host("node2"))


def test_a_request_waits_in_the_socket_that_systemd_passes(lab):
    kernel = Kernel(lab.host("node1"))
    with netlink_socket_on(kernel.host) as passed:
        passed.bind((0, GROUP_MASK))
        message = path_request(kernel.host.port, lab.host("node2").gid)
        kernel.send(message)
        kernel.host.spawn("bash", "-c", f"LISTEN_PID=$$ LISTEN_FDS=1 exec acmd --systemd 3<&{passed.fileno()}",
                          env=clock.environment(PRELOAD), pass_fds=[passed.fileno()])
    kernel.take_probe()
    assert sa.Path.unpack(kernel.reply_to(message)[8:]) == lab.sa_path(kernel.host, lab.host("node2"))
