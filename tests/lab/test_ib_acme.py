"""Our ib_acme beside ibacm's, against both daemons."""

import re
import subprocess

import pytest
from daemon_tools import ON_SOCKET
from harness import BUILD, STOCK_ACME, Topology, wait_until

OURS = BUILD / "bin/ib_acme"
QUICK = {"timeout": 50, "retries": 0}


def start(host, daemon, options=None, addresses=None, wait=True):
    addresses = addresses or f"{host} {host.port.device} 1 default\n"
    (host.start_acmd if daemon == "acmd" else host.start_stock)(options, addresses, wait=wait)


def acme(host, program, words):
    result = host.run(program, *words.split(), check=False)
    return result.returncode, result.stdout


def alike(host, words):
    ours = acme(host, OURS, words)
    assert ours == acme(host, STOCK_ACME, words), words
    return ours


@pytest.fixture(params=["acmd", "stock"])
def daemon(request):
    return request.param


@pytest.fixture
def trio(lab, daemon):
    for host in lab.hosts[:3]:
        start(host, daemon, ON_SOCKET)  # Some cases name that socket.
    return lab.hosts[:3]


def test_paths_print_alike(trio):
    one, two, three = trio
    for words in ("-f n -s node1 -d node2", "-f n -s node1 -d node2 -v", "-f n -s node1 -d node2 -c",
                  "-fname -snode1 -dnode[2-3,1]", "-f n -s node1 -d node2 -C 3", "-f n -s node1 -d node2 -C 0",
                  f"-d {two.ipv4}", f"-d {two.ipv4} -C 2", f"-f i -s {one.ipv4} -d 10.0.0.[2-3] -v",
                  f"-d {two.ipv6}", f"-f i -s {one.ipv6} -d {three.ipv6}",
                  f"-f l -d {two.lid}", f"-f l -s {one.lid} -d [{two.lid},{three.lid}] -v",
                  f"-f g -d {two.gid} -v", f"-f g -s {one.gid} -d {three.gid}",
                  "-S /run/ibacm.sock -f n -s node1 -d node2 -V",
                  "-f n -s node[9,1] -d node2"):  # Only the last one counts for the status.
        status, output = alike(one, words)
        assert status == 0 and "Path information" in output, words


def test_failures_print_alike(lab, daemon):
    one = lab.host("node1")
    start(one, daemon, QUICK)
    for words in ("-f n -s node1 -d ghost", "-f n -s node1 -d n[008-010] -c", "-f n -s ghost -d node2 -C 2",
                  "-f i -d node2", f"-f i -s node1 -d {one.ipv4}", f"-s {one.ipv4} -d {one.ipv6}",
                  "-f g -d nonsense", f"-f g -s nonsense -d {one.gid}", "-f l -d 0", "-f l -d nonsense",
                  f"-f l -s 999 -d {one.lid}", "-S /run/missing.sock -P", "-S /run/missing[1-2] -e",
                  "-S 127.0.0.1 -P"):
        assert alike(one, words)[0] != 0, words


def test_counters_and_endpoints_print_alike(make_lab, daemon):
    lab = make_lab(topology=Topology().add("a", "4xQDR", "4xQDR").add("b"),
                   partitions="Default=0x7fff: ALL=full;\nblue=0x0002: ALL=full;\n")
    host = lab.host("a")
    device = host.port.device
    start(host, daemon, ON_SOCKET, f"a {device} 1 default\nalso {device} 1 default\nblue {device} 1 0x8002\n"
                                   f"second {device} 2 default\n")
    host.wait_joined(3)
    assert host.resolve("also", "a").status == 0
    assert {"also", "blue", "second"} <= set(re.split("[,\n]", alike(host, "-e")[1]))
    for words in ("-e 1", "-e2", "-e 7", "-P", "-P col", "-Pcol", "-P all", "-P 1", "-P 9", "-P -e",
                  f"-P s -s {host.ipv4}", f"-P s -s {host.ipv6} -V", "-P s -f n -s blue", "-P s -f n -s ghost -V",
                  "-S /run/ibacm.sock -P"):
        assert alike(host, words)[0] == 0, words


def test_tcp_is_alike(lab, daemon):
    host = lab.host("node1")
    start(host, daemon, {"server_mode": "loop", "server_port": 7001}, wait=False)
    host.daemon.wait_for(lambda: ":7001 " in host.run("ss", "-Hltn").stdout, "listening")
    assert alike(host, "-S 127.0.0.1 -f n -s node1 -d node1 -e")[0] == 0
    assert alike(host, "-S 127.0.0.[2,1] -P")[1].count("\n127.0.0.1,") == 1


@pytest.mark.parametrize("words", ["", "-s node1", "-P s", "-f x -d node2", "-d", "-x", "-V"])
def test_misuse_ends_with_the_usage_and_status_1(words):
    for program in (OURS, STOCK_ACME):
        result = subprocess.run([program, *words.split()], capture_output=True, text=True, check=False)
        assert (result.returncode, result.stdout[:8]) == (1, "usage 1:")


def test_guesses_names_and_lids_where_ibacms_fails(lab):
    one, two = lab.start_acmd("node1", "node2")
    for words in ("-d node2", "-f u -s node1 -d node2", f"-d {two.lid}", f"-f l -d {two.lid:#x}"):
        status, output = acme(one, OURS, words)
        assert status == 0 and f"  dlid: {two.lid}\n" in output, words


def test_bad_lists_and_numbers_are_named(lab):
    (host,) = lab.start_acmd("node1")
    for words, status, said in (("-f n -d node[3-1]", 255, "Unable to parse destination argument"),
                                ("-f n -d n[1-999999999]", 255, "Unable to parse destination argument"),
                                ("-f n -d " + "n" * 64, 255, "File name too long"),
                                (f"-f l -d {host.lid + 65536}", 255, "Cannot assign requested address"),
                                ("-d node1 -C many", 1, "-C takes a number"), ("-e x", 1, "-e takes a number")):
        result = host.run(OURS, *words.split(), check=False)
        assert result.returncode == status and said in result.stdout + result.stderr, words


def test_ends_when_the_daemon_dies(lab):
    (host,) = lab.start_acmd("node1", options={"timeout": 60000})
    with lab.capture() as capture:
        asking = host.spawn(OURS, "-f", "n", "-d", "ghost[1-2]")
        wait_until(lambda: any(packet.message.dest == "ghost1" for packet in capture.packets("multicast", "node1")))
    host.daemon.kill()
    assert asking.wait() == 255
    assert asking.log().count("Transport endpoint is not connected") == 2


def lines_that_count(path):
    return [line for line in path.read_text().splitlines() if line.strip() and not line.startswith("#")]


def test_address_file_has_ibacms_lines(make_lab):
    lab = make_lab(topology=Topology().add("a", "4xQDR", "4xQDR").add("a", device="mlx5_1").add("b"))
    host = lab.host("a")
    lab.unplug(host.ports[0])
    said = acme(host, STOCK_ACME, "-V -A")
    expected = lines_that_count(host.etc_dir / "ibacm_addr.cfg")
    assert len(expected) == 4
    assert acme(host, OURS, "-V -A") == said
    assert lines_that_count(host.etc_dir / "ibacm_addr.cfg") == expected
    assert acme(host, OURS, "-G old.cfg -D /etc/rdma/new") == (0, "")
    assert lines_that_count(host.etc_dir / "new/old.cfg") == expected


def test_generated_files_read_back_cleanly_in_both_daemons(lab):
    one, two = lab.hosts[:2]
    for host in (one, two):
        assert acme(host, OURS, "-A -O") == (0, "")
    checked = one.run("acmd", "--check")
    assert (checked.stdout.splitlines()[2:], checked.stderr) == (["no errors"], "")
    one.start_acmd()
    two.start_stock()
    assert one.resolve("node2-1").path == lab.sa_path(one, two)
    assert two.resolve("node1-1", "node2").path == lab.sa_path(two, one)


def test_a_file_that_cannot_be_written_loses_nothing(lab):
    host = lab.host("node1")
    host.write_config(addresses="kept\n")
    (host.etc_dir / "soft").symlink_to("ibacm_addr.cfg")
    (host.etc_dir / "hard").hardlink_to(host.etc_dir / "ibacm_addr.cfg")
    for words in ("-O soft", "-O hard", "-O no/such/folder", "-O /dev/full"):
        status, output = acme(host, OURS, words)
        assert status == 255 and output.startswith("Failed to open option configuration file: "), words
    (host.etc_dir / "hard").unlink()
    lab.device("remove", host)
    assert acme(host, OURS, "-A")[0] == 255
    assert (host.etc_dir / "ibacm_addr.cfg").read_text() == "kept\n"


def test_a_full_disk_keeps_the_old_file(lab):
    script = f"""mount -t tmpfs -o size=4k none /etc/rdma && echo kept >/etc/rdma/ibacm_opts.cfg
                 {OURS} -O; echo "status $?"; cat /etc/rdma/ibacm_opts.cfg"""
    output = lab.host("node1").run("unshare", "--mount", "sh", "-c", script).stdout
    assert "No space left on device" in output and output.endswith("\nstatus 255\nkept\n")
