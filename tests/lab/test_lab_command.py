"""acmlab as a user meets it: topologies, hosts, complaints, and cleaning up."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, STOCK_ACME, STOCK_IBACM, LabError, Topology, sa, wait_until

ACMLAB = BUILD / "bin/acmlab"
ENV = {**os.environ, "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change the user")

DISCOVERED = """\
#
# Topology file
#
vendid=0x2c9
devid=0xcb20
sysimgguid=0xaa00
switchguid=0xaa00(aa00)
Switch\t8 "S-000000000000aa00"\t\t# "MF0;core:SX/U1" enhanced port 0 lid 1 lmc 0
[1]\t"H-000000000000bb00"[1](bb00) \t\t# "alpha HCA-1" lid 2 4xEDR
[2]\t"H-000000000000bb01"[1](bb01) \t\t# "alpha HCA-2" lid 3 4xEDR
[3]\t"H-000000000000cc00"[2](cc02) \t\t# "MT25408 ConnectX Mellanox Technologies" lid 4 4xDDR

caguid=0xbb00
Ca\t1 "H-000000000000bb00"\t\t# "alpha HCA-1"
[1](bb00) \t"S-000000000000aa00"[1]\t\t# lid 2 lmc 0 "MF0;core:SX/U1" lid 1 4xEDR

caguid=0xbb01
Ca\t1 "H-000000000000bb01"\t\t# "alpha HCA-2"
[1](bb01) \t"S-000000000000aa00"[2]\t\t# lid 3 lmc 0 "MF0;core:SX/U1" lid 1 4xEDR

caguid=0xcc00
Ca\t2 "H-000000000000cc00"\t\t# "MT25408 ConnectX Mellanox Technologies"
[2](cc02) \t"S-000000000000aa00"[3]\t\t# lid 4 lmc 0 "MF0;core:SX/U1" lid 1 4xDDR
"""


def acmlab(*words, env=ENV):
    return subprocess.run([ACMLAB, *words], env=env, capture_output=True, text=True, timeout=60, check=False)


@pytest.mark.parametrize("text", [DISCOVERED, "\ufeff" + DISCOVERED.replace("\n", "\r\n").rstrip()], ids=["clean", "dos"])
def test_ibnetdiscover_output_keeps_its_names_guids_and_rates(make_lab, text):
    lab = make_lab(topology=text)
    alpha, unnamed = lab.hosts
    assert [(p.name, p.node_guid, p.guid) for p in alpha.ports] == [("alpha:mlx5_0:1", 0xBB00, 0xBB00),
                                                                    ("alpha:mlx5_1:1", 0xBB01, 0xBB01)]
    assert (unnamed.port.name, unnamed.port.guid) == ("host-000000000000cc00:mlx5_0:2", 0xCC02)
    assert [lab.sa_path(alpha, port).rate for port in (alpha.ports[1], unnamed.port)] == [16, 6]
    lab.sm("failover")
    assert lab.sa_path(alpha, unnamed).rate == 6


def test_a_list_of_ports_loads_too(make_lab):
    """As ibnetdiscover -p prints it: each cable from both ends, ports with none, and a router."""
    lab = make_lab(topology="""\
SW     1  8 0x000000000000aa00 4x ???                                    'core (it's new)'
SW     1  4 0x000000000000aa00 4x EDR - RT     9  1 0x000000000000dd01 ( 'core (it's new)' - 'edge' )
SW     1  3 0x000000000000aa00 4x DDR - CA     4  2 0x000000000000cc02 ( 'core (it's new)' - 'beta HCA-1' )
SW     1  1 0x000000000000aa00 4x EDR - CA     2  1 0x000000000000bb00 ( 'core (it's new)' - 'alpha HCA-1' )
CA     2  1 0x000000000000bb00 4x EDR - SW     1  1 0x000000000000aa00 ( 'alpha HCA-1' - 'core (it's new)' )
CA     3  1 0x000000000000bb01 2x NDR - SW     1  2 0x000000000000aa00 ( 'alpha HCA-2' - 'core (it's new)' )
CA     5  1 0x000000000000cc01 4x FDR10 - SW     1  5 0x000000000000aa00 ( 'beta HCA-1' - 'core (it's new)' )
""")
    alpha, beta = lab.host("alpha"), lab.host("beta")
    assert [(port.name, port.guid, port.rate) for port in alpha.ports + beta.ports] == [
        ("alpha:mlx5_0:1", 0xBB00, "4xEDR"), ("alpha:mlx5_1:1", 0xBB01, "4xHDR"),
        ("beta:mlx5_0:1", 0xCC01, "4xFDR10"), ("beta:mlx5_0:2", 0xCC02, "4xDDR")]
    assert lab.sa_path(alpha, beta.ports[1]).rate == 6
    with pytest.raises(LabError, match=":1: the line does not name both ends"):
        make_lab(topology="CA 2 1 0xbb00 4x EDR - SW 1 ( 'alpha' - 'core' )\n")


def test_what_a_real_dump_has_beyond_the_lab_is_approximated_or_left_out(make_lab, tmp_path):
    text = ("ibwarn: [77] _do_madrpc: recv failed: Connection timed out\n"
            "src/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,7 Attr 0x11:0) bad status 110\n"
            + DISCOVERED.replace("lid 2 4xEDR", "lid 2 4x???").replace("lid 3 4xEDR", "lid 3 4xXDR")
            .replace("4xEDR", "4xNDR").replace("lid 4 4xDDR\n", 'lid 4 4xQDR\n[4]\t"R-dd00"[1](dd01) # 4xEDR\n')
            + '\nrtguid=0xdd00\nRt\t2 "R-dd00"\t\t# "edge"\n[1](dd01) \t"S-000000000000aa00"[4]\t\t# 4xEDR\n')
    lab = make_lab(topology=text)
    alpha, unnamed = lab.hosts
    assert [port.rate for port in (*alpha.ports, unnamed.port)] == ["8xHDR", "8xHDR", "4xDDR"]
    assert [lab.sa_path(alpha, port).rate for port in (alpha.ports[1], unnamed.port)] == [21, 6]

    dump = tmp_path / "site.topo"
    dump.write_text(text)
    result = acmlab("run", "--no-sm", "--topology", dump, "--", "true")
    assert result.returncode == 0
    assert sorted(result.stderr.replace(f"acmlab: {dump}:", "").splitlines()) == [
        "11: warning: ibnetdiscover did not know the rate, so the other end's counts, or else 4xQDR",
        "12: warning: 4xXDR is simulated as 12xHDR",
        "18: warning: 4xNDR is simulated as 8xHDR (2 lines)",
        "1: warning: ibnetdiscover complained, so the dump may lack nodes (2 lines)",
        "22: warning: the ends of a cable differ in their rates, so the slower counts (2 lines)",
        "29: warning: a router is left out, with its cables"]


def test_paths_have_the_rate_of_their_slowest_link(make_lab):
    codes = {"1xSDR": 2, "4xSDR": 3, "4xDDR": 6, "4xQDR": 7, "12xSDR": 4, "8xQDR": 9, "4xFDR10": 7, "4xFDR": 12,
             "4xEDR": 16, "2xEDR": 20, "2xHDR": 16, "4xHDR": 17, "12xHDR": 22}
    topology = Topology()
    for rate in codes:
        topology.add(f"h{rate}", rate)
    lab = make_lab(topology=topology)
    lab.sm("restart")
    assert {host.port.rate: lab.sa_path(lab.hosts[-1], host).rate for host in lab.hosts} == codes


def test_two_hosts_back_to_back_in_ibsims_short_form(make_lab):
    lab = make_lab(topology='Hca 1 "a"\n[1] "b"[1] w=1 s=2\n\nHca 1 "b"\n')
    assert lab.sa_path(*lab.hosts).rate == 5


def test_a_large_fabric_gives_whole_tables(make_lab):
    lab = make_lab(2000)
    last = lab.host("node2000")
    paths = lab.sa_table(last, sa.Path(sgid=last.gid, pkey=0xFFFF, reversible=1, numb_path=1))
    assert {path.dlid for path in paths} >= {ports[0].lid for ports in lab.ports().values()} - {0}
    assert len(paths) == 2000 + 59


@pytest.mark.parametrize("text, complaint", [
    ("hello\n", ":1: expected a Switch"),
    ("", "describes no host"),
    ('Ca 1 "a"\n[1] "nowhere"[1]\n', ":2: 'nowhere' is not defined"),
    ('Ca 1 "a"\nCa 1 "a"\n', ":2: 'a' is defined twice"),
    ('Ca 1 "a"\nCa 1 "b"\n[1] "a"[2]\n', ":3: 'a' has no port 2"),
    ('Ca 1 "a"\nCa 2 "b"\n[1] "a"[1]\n[2] "a"[1]\n', ":4: port 1 of 'a' has two cables"),
    ('Ca 1 "a"\nCa 1 "b"\n[1] "a"[1] # 4xEDT\n', ":3: 4xEDT is no link rate"),
    ('caguid=1\nCa 1 "a"\ncaguid=1\nCa 1 "b"\n', "'b' shares a GUID"),
    ('Ca 1 "a\n', ':1: " has no closing'),
])
def test_a_bad_topology_is_named_with_its_line(make_lab, text, complaint):
    with pytest.raises(LabError, match=complaint):
        make_lab(topology=text or "\n")


@pytest.mark.parametrize("words, complaint", [
    (["run", "--hosts", "9000"], "--hosts must be a number from 0 to 8192"),
    (["run", "--hosts", "2000", "--lmc", "7"], "a subnet has 49152"),
    (["run", "--topology", "/missing"], "cannot read /missing"),
    (["run", "--host", "2"], "unexpected '--host'"),
    (["run", "--", "no-such-program"], "cannot run no-such-program"),
    (["hosts"], "there is no lab here"),
    (["run", "--", "acmlab", "exec", "node9"], "there is no host 'node9'"),
    (["run", "--", "acmlab", "unplug", "node1:2"], "there is no device or port 'node1:2'"),
    (["run", "--", "acmlab", "frobnicate"], "there is no command 'frobnicate'"),
])
def test_wrong_usage_is_explained(words, complaint):
    result = acmlab(*words)
    assert result.returncode != 0
    assert complaint in result.stderr


def test_bad_partitions_and_policies_stop_the_start(make_lab):
    with pytest.raises(LabError, match="rejects the partitions"):
        make_lab(partitions="nonsense")
    with pytest.raises(LabError, match="rejects the QoS policy"):
        make_lab(qos="nonsense")


def test_the_command_line_works_inside_a_lab(tmp_path):
    partitions = tmp_path / "partitions"
    partitions.write_text("Default=0x7fff : ALL=full;\r\nblue=0x0002 : ALL=full;")
    script = f"acmlab partitions {partitions} && acmlab exec node1 -- acmlab exec node2 -- acmlab hosts --json; exit 7"
    result = acmlab("run", "--hosts", "2", "--", "sh", "-c", script)
    assert result.returncode == 7
    assert [host["ports"][0]["pkeys"] for host in json.loads(result.stdout)] == [[0xFFFF, 0x8002]] * 2


def test_each_host_has_its_own_name_and_files(lab):
    one, two = lab.hosts[:2]
    shell = one.spawn("sh", "-c", "echo $$ $(uname -n); touch /run/a /etc/rdma/b /var/log/c")
    assert shell.wait() == 0
    assert shell.log() == f"{shell.pid} node1\n"
    assert (one.run_dir / "a").exists() and (one.etc_dir / "b").exists() and (one.log_dir / "c").exists()
    assert one.run("ls", "/run").stdout == "a\nlock\n"
    assert two.run("find", "/run", "/etc/rdma", "/var/log", "-mindepth", "1").stdout == "/run/lock\n"


def test_a_host_that_is_up_answers_arp_and_nd(lab):
    one, two = lab.hosts[:2]
    two.up()
    # A refusal shows that the packet got there and back.
    probe = "import socket, sys; sys.exit(socket.socket(int(sys.argv[1])).connect_ex((sys.argv[2], 9)) != 111)"
    one.run("/usr/bin/python3", "-c", probe, 2, two.ipv4)
    one.run("/usr/bin/python3", "-c", probe, 10, two.ipv6)


def test_the_kernel_can_probe_for_an_ipv6_neighbour(lab):
    one, two = lab.hosts[:2]
    two.up()
    one.run("ip", "neighbour", "add", two.ipv6, "dev", "ib0", "use")
    wait_until(lambda: "lladdr" in one.run("ip", "neighbour", "show", two.ipv6).stdout)


def test_the_adapter_serves_a_program_built_with_asan(lab, tmp_path):
    source = """#include <infiniband/verbs.h>
        int main(void) {
          struct ibv_device** list = ibv_get_device_list(0);
          struct ibv_context* verbs = ibv_open_device(list[0]);
          ibv_free_device_list(list);
          struct ibv_port_attr port;
          return ibv_query_port(verbs, 1, &port) || ibv_close_device(verbs) || port.state != IBV_PORT_ACTIVE;
        }"""
    subprocess.run(["cc", "-fsanitize=address", "-xc", "-", "-libverbs", "-o", tmp_path / "program"], input=source,
                   text=True, check=True)
    assert lab.hosts[0].run(tmp_path / "program").stderr == ""


def test_a_controlled_qkey_needs_privilege(lab):
    one = lab.hosts[0]
    one.write_config(addresses="node1 mlx5_0 1 default\n")
    daemon = one.spawn("setpriv", "--bounding-set=-net_raw", STOCK_IBACM, "-P", log_file=one.log_dir / "ibacm.log")
    daemon.wait_for_log("failed to modify QP to init")


def test_labs_run_side_by_side(make_lab):
    first, second = make_lab(2), make_lab(2)
    first.unplug("node2")
    assert first.sa_path(*first.hosts) is None
    assert second.sa_path(*second.hosts)


@needs_root
def test_a_command_runs_as_another_user(lab):
    assert lab.hosts[0].run("id", "-u", uid=NOBODY).stdout == f"{NOBODY}\n"
    status = lab.hosts[0].run("cat", "/proc/self/status", uid=NOBODY, net_caps=True).stdout
    assert "CapEff:\t0000000000003000" in status


def descendants(pid):
    children = [int(word) for path in Path(f"/proc/{pid}/task").glob("*/children") for word in path.read_text().split()]
    return children + [grandchild for child in children for grandchild in descendants(child)]


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("victim, number", [("parent", signal.SIGTERM), ("parent", signal.SIGINT),
                                            ("parent", signal.SIGKILL), ("group", signal.SIGKILL),
                                            ("hub", signal.SIGKILL)])
def test_nothing_outlives_a_lab(victim, number):
    script = "acmlab exec node1 -- setsid -f sleep 1000; echo $ACMLAB_DIR; exec sleep 1000"
    with subprocess.Popen([ACMLAB, "run", "--", "sh", "-c", script], env=ENV, stdout=subprocess.PIPE, text=True,
                          start_new_session=True,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as run:
        folder = Path(run.stdout.readline().strip())
        inside = descendants(run.pid)
        with subprocess.Popen([ACMLAB, "exec", "node2", "--", "sh", "-c", "echo; exec sleep 1000"],
                              env={**ENV, "ACMLAB_DIR": folder}, stdout=subprocess.PIPE) as outside:
            outside.stdout.readline()
            os.kill({"parent": run.pid, "group": -run.pid, "hub": inside[0]}[victim], number)
            assert outside.wait(30) == -signal.SIGKILL
    assert len(inside) == 5  # The hub, ibsim, OpenSM and two sleepers.
    wait_until(lambda: not folder.exists() and not any(map(is_alive, inside)), "the lab to be gone")


def test_an_installed_lab_works_without_root():
    script = f"""
        for host in node1 node2; do
          acmlab exec $host -- sh -c 'cd /etc/rdma && {STOCK_ACME} -A && exec {STOCK_IBACM} -P' &
        done
        until acmlab exec node1 -- {STOCK_ACME} -f i -d 10.0.0.2 | grep dlid; do sleep 0.1; done"""
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as prefix:
        os.chmod(prefix, 0o755)
        subprocess.run(["cmake", f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DCOMPONENT=lab", "-P",
                        BUILD / "lab/cmake_install.cmake"], check=True, capture_output=True, umask=0o022)
        arguments = {"env": {"PATH": f"{prefix}/bin:/usr/bin"}, "cwd": "/", "capture_output": True, "text": True,
                     "timeout": 60, **user}
        result = subprocess.run([f"{prefix}/bin/acmlab", "run", "--", "sh", "-c", script], **arguments)
        assert (result.returncode, result.stdout.split()[-2:]) == (0, ["dlid:", "4"]), result.stderr

        next(Path(prefix).rglob("tap.so")).unlink()
        assert "tap.so is missing" in subprocess.run([f"{prefix}/bin/acmlab", "run"], **arguments).stderr
