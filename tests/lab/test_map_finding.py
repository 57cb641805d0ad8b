"""A publisher on the SM's host, and hosts with no option file."""

import hashlib
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from acmctl import ctl_json
from harness import clock, sa, wait_until
from harness.fabric_map import FabricMap

ZSTD_MAGIC = "28b52ffd"
# It prints each path, with the body in hex.
CACHE = """
import http.server, sys, urllib.request
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[2] + self.path).read()
        print(self.path, body.hex())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)
server = http.server.socketserver.TCPServer((sys.argv[1], 8000), Handler)
print("ready")
server.serve_forever()
"""


def origin(host, dest):
    """Of the first answer, which must be right."""
    path = ctl_json(host, "resolve", f"gid:{dest.gid}")["answers"][0]
    assert path["path"]["dlid"] == dest.lid
    return re.search(r'"path": \{"origin": "(\w+)"', json.dumps(path))[1]


def settle(fabric_map):
    """Until a head is from after the daemons' start."""
    clock.sleep(2.1)
    fabric_map.wait_whole()


def http_status(host, url):
    return host.run("curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", url, check=False).stdout


def download(host, url):
    return host.run("curl", "-sf", "--noproxy", "*", url).stdout


@pytest.fixture
def served(make_lab):
    fabric_map = FabricMap(make_lab(sm_host="node4").host("node4"))
    fabric_map.serve()
    return fabric_map


def test_the_first_answer_is_from_the_map_until_it_is_withdrawn(served):
    one, two, three, four = served.host.lab.hosts
    one.start_acmd()
    two.start_acmd({"fabric_map": "none"})
    settle(served)
    assert (origin(one, three), origin(two, three)) == ("fabric_map", "sa_query")
    url = f"http://{four.ipv4}:9126"
    assert ctl_json(one, "status")["fabric_map"][0]["location"] == url
    wait_until(lambda: served.report()["hosts"] == 1, "the host to be counted")
    served.wait_whole()
    assert re.search(r"0xffff: whole, .*\nserving 1 host at", two.run("acmd-map", "status", url).stdout)
    assert [http_status(two, f"{url}/{path}") for path in ("metrics", "ffff/head", "names.json", "report.json")] == [
        "200", "404", "404", "404"]

    four.run("acmd-map", "withdraw", served.folder)
    served.publisher.wait_for_log("withdrawn")
    clock.sleep(8)  # A head's lease.
    assert origin(one, two) == "sa_query"
    assert ctl_json(one, "status")["fabric_map"][0]["not_offered"] == "it is withdrawn"
    assert two.run("acmd-map", "status", url, check=False).returncode == 1


def test_with_no_publisher_there_is_no_trace_of_the_map(make_lab):
    one, two = make_lab(sm_host="node4").hosts[:2]
    one.start_acmd()
    assert origin(one, two) == "sa_query"
    assert "fabric_map" not in ctl_json(one, "status") and "acmd_map" not in one.run("acmctl", "metrics").stdout
    assert not one.daemon.children("acmd-fetch") and "map" not in one.daemon.log()


def test_a_guid_names_a_publisher_beside_an_sm_in_a_switch(lab):
    one, two, _, four = lab.hosts
    fabric_map = FabricMap(four)
    fabric_map.serve()
    one.start_acmd({"fabric_map": f"{four.port.guid:#x}"})
    settle(fabric_map)
    assert origin(one, two) == "fabric_map"


def test_a_web_server_that_ends_is_replaced_and_none_outlives_the_publisher(served):
    one, two = served.host.lab.hosts[:2]
    first = served.publisher.children("acmd-serve")
    for pid in first:
        assert re.search(r"CapPrm:\s+0+$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
        os.kill(pid, signal.SIGKILL)
    served.publisher.wait_for_log("acmd-serve has ended")
    one.start_acmd()
    settle(served)
    assert origin(one, two) == "fabric_map"
    served.publisher.kill()
    wait_until(lambda: http_status(one, f"http://{served.host.ipv4}:9126/metrics") == "000", "the port to close")


def test_a_tenant_gets_only_its_own_map(make_lab):
    lab = make_lab(sm_host="node4")
    one, two, three, four = lab.hosts
    lab.set_partitions("Default=0x7fff, ipoib : ALL=limited, SELF=full;\n"
                       f"blue=0x10 : {one.port.guid:#x}=full, {two.port.guid:#x}=full;\n")
    fabric_map = FabricMap(four)
    fabric_map.serve()
    one.start_acmd(addresses="node1 mlx5_0 1 8010\nnode1-d mlx5_0 1 7fff\n", joined=False)
    settle(fabric_map)
    assert one.resolve(sa.Path(dgid=two.gid, pkey=0x8010)).path == lab.sa_path(one, two, pkey=0x8010)
    entries = {entry["pkey"]: entry for entry in ctl_json(one, "status")["fabric_map"]}
    assert entries["0x8010"]["answers"] == 1 and "no map for this port" in entries["0xffff"]["not_offered"]

    url = f"http://{four.ipv4}:9126"
    metrics, status = (download(three, f"{url}/{name}") for name in ("metrics", "status.json"))
    assert set(re.findall(r'pkey="(\w+)"', metrics)) == {"0xffff", "tenants"}
    assert 'rows_wanted{pkey="tenants"} 100\n' in metrics
    assert [(each["pkey"], each["state"]) for each in json.loads(status)["partitions"]] == [
        ("tenants", "whole"), ("0xffff", "whole")]
    assert fabric_map.metric('rows_wanted{pkey="0x8010"}') == 2


def test_a_cache_sees_neither_a_secret_nor_a_map(make_lab, tmp_path):
    lab = make_lab(sm_host="node4")
    one, two, three, four = lab.hosts
    (tmp_path / "cache.py").write_text(CACHE)
    cache = three.spawn(sys.executable, "-u", tmp_path / "cache.py", three.ipv4, f"http://{four.ipv4}:9126")
    cache.wait_for_log("ready")
    fabric_map = FabricMap(four)
    fabric_map.serve("--cache", f"http://{three.ipv4}:8000")
    one.start_acmd()
    settle(fabric_map)
    assert origin(one, two) == "fabric_map"
    seen = re.findall(r"^/(\w+)/ffff/(\S+) (\w+)$", cache.log(), re.MULTILINE)
    assert {Path(name).suffix or name for _, name, _ in seen} == {"head", ".map"}
    for folder, _, body in seen:
        assert not body.startswith(ZSTD_MAGIC)
        # Nor does the folder's name serve as the secret.
        below = hashlib.blake2b(folder.encode(), digest_size=48).hexdigest()[64:]
        assert http_status(two, f"http://{four.ipv4}:9126/{below}/ffff/head") == "404"


@pytest.mark.parametrize("fault", ["unplugged", "stopped"])
def test_a_publisher_of_a_shared_folder_gives_way(lab, fault):
    fabric_map = FabricMap(lab.host("node1"))
    first = fabric_map.publish()
    standby = fabric_map.start(host=lab.host("node2"))
    standby.wait_for_log("standing by")
    lab.unplug("node1") if fault == "unplugged" else first.signal(signal.SIGSTOP)
    standby.wait_for_log("whole, with")
    if fault == "stopped":
        first.signal(signal.SIGCONT)
        first.wait_for_log("standing by")
