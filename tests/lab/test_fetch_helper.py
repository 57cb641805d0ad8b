"""acmd-fetch by itself, asked as the daemon asks it."""

import contextlib
import ctypes
import errno
import http.server
import os
import shutil
import socket
import ssl
import struct
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BUILD, clock
from harness.web import Nginx, make_certificate

WANT_HEAD, FOUND = 1, 3
LOOPBACK = [SimpleNamespace(ipv4="127.0.0.1")]


@contextlib.contextmanager
def helper(*arguments, wrapper=(), **popen):
    """Gives its process, and a function that returns a head, or the reason why there is none."""
    ours, theirs = socket.socketpair()
    env = clock.environment(os.environ)  # It gives a head one second.
    with subprocess.Popen([*wrapper, BUILD / "bin/acmd-fetch", *arguments], stdin=theirs, env=env,
                          **popen) as process, ours:
        theirs.close()

        def fetch():
            ours.sendall(struct.pack(">BIBH", WANT_HEAD, 3, 0, 0xFFFF))
            kind, length = struct.unpack(">BI", ours.recv(5, socket.MSG_WAITALL))
            body = ours.recv(length, socket.MSG_WAITALL)
            return body if kind == FOUND else body.decode()

        yield process, fetch


class AnyHead(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "4")
        self.end_headers()
        self.wfile.write(b"head")


@pytest.fixture
def server(tmp_path, paced_clock):
    """It closes each connection and resumes no session, so each fetch checks its certificate."""
    certificate = make_certificate(tmp_path / "server", LOOPBACK)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    context.num_tickets = 0
    with http.server.HTTPServer(("127.0.0.1", 0), AnyHead) as web:
        web.socket = context.wrap_socket(web.socket, server_side=True)
        threading.Thread(target=web.serve_forever, args=(0.05,)).start()
        yield SimpleNamespace(url=f"https://127.0.0.1:{web.server_port}", certificate=certificate,
                              another=make_certificate(tmp_path / "another", LOOPBACK))
        web.shutdown()


@pytest.fixture
def system(tmp_path):
    """A folder, and the wrapper that shows it to a program as the system's authorities."""
    folder = tmp_path / "certs"
    folder.mkdir()
    script = 'mount --bind "$0" /etc/ssl/certs && exec "$@"'
    return SimpleNamespace(bundle=folder / "ca-certificates.crt",
                           wrapper=["unshare", "-rm", "sh", "-c", script, folder])


def test_a_new_ca_file_counts_from_the_next_connection(server, tmp_path):
    ca_file = shutil.copy(server.another, tmp_path / "ca.pem")
    with helper(server.url, ca_file) as (_, fetch):
        assert "certificate" in fetch()
        shutil.copy(server.certificate, ca_file)
        assert fetch() == b"head"
        shutil.copy(server.another, ca_file)
        assert "certificate" in fetch()


def test_a_certificate_that_has_gone_bad_is_named_though_a_connection_was_kept(lab):
    host = lab.hosts[0]
    (lab.folder / "map/ffff").mkdir(parents=True)
    (lab.folder / "map/ffff/head").write_bytes(b"head")
    certificate = make_certificate(lab.folder / "tls", [host])
    trusted = shutil.copy(certificate, lab.folder / "trusted.pem")
    web = Nginx(host, lab.folder / "map", certificate)
    with helper(web.url, trusted, wrapper=["env", f"ACMLAB_DIR={lab.folder}", *host.argv()]) as (_, fetch):
        assert fetch() == b"head"
        web.process.kill()
        (web.folder / "pid").unlink()
        subprocess.run(["openssl", "x509", "-in", trusted, "-CA", trusted, "-CAkey", certificate.with_suffix(".key"),
                        "-set_serial", "7", "-days", "-1", "-out", certificate], check=True, capture_output=True)
        again = host.spawn("nginx", "-e", "stderr", "-c", web.folder / "nginx.conf")
        again.wait_for((web.folder / "pid").exists, "listening")
        assert "certificate" in fetch()


def test_an_authority_that_the_system_gains_counts_at_the_next_try(server, system):
    shutil.copy(server.another, system.bundle)
    with helper(server.url, wrapper=system.wrapper) as (_, fetch):
        assert "certificate" in fetch()
        shutil.copy(server.certificate, system.bundle)
        assert fetch() == b"head"


def test_with_a_ca_file_the_systems_authorities_do_not_count(server, system, tmp_path):
    shutil.copy(server.certificate, system.bundle)
    subprocess.run(["openssl", "rehash", system.bundle.parent], check=True)
    with helper(server.url, wrapper=system.wrapper) as (_, fetch):
        assert fetch() == b"head"
    # With a name of its own: among authorities of one name, only the first is tried.
    subprocess.run(["openssl", "req", "-x509", "-key", server.another.with_suffix(".key"), "-subj", "/CN=site",
                    "-out", tmp_path / "ca.pem"], check=True)
    with helper(server.url, tmp_path / "ca.pem", wrapper=system.wrapper) as (_, fetch):
        assert "certificate" in fetch()


def lose_close_range():
    """Makes the kernel look like one from before 5.9."""
    load_number, jump_if_equal, give, close_range, fail_with, allow = 0x20, 0x15, 0x06, 436, 0x50000, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, close_range), (give, 0, 0, fail_with | errno.ENOSYS),
             (give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, no_new_privileges, set_seccomp, by_filter = ctypes.CDLL(None).prctl, 38, 22, 2
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, ctypes.c_ulong(by_filter), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def test_it_keeps_no_inherited_descriptor_on_an_old_kernel(tmp_path):
    with open(__file__) as inherited, \
            helper(tmp_path, pass_fds=[inherited.fileno()], preexec_fn=lose_close_range) as (process, fetch):
        assert "No such file" in fetch()
        assert {entry.name for entry in Path(f"/proc/{process.pid}/fd").iterdir()} == {"0", "1", "2"}
