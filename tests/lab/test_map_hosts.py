"""Hosts that take their paths from the map, from a folder and through nginx."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from acmctl import metric
from harness import clock, sa, wait_until
from harness.fabric_map import FabricMap
from harness.web import Nginx, make_certificate
from test_map_publisher import ISER, partitions, policy, two_leaves

ROOT = Path(__file__).parents[2]


def acmctl(host, *words):
    return json.loads(host.run("acmctl", *words, "--json", check=False).stdout)


def map_status(host):
    return acmctl(host, "status")["fabric_map"][0]


def origin(host, dest):
    """Of the path, which must be the SA's."""
    assert host.resolve(sa.Path(dgid=dest.gid)).path == host.lab.sa_path(host, dest)
    return re.search(r'"path": \{"origin": "(\w+)"', json.dumps(acmctl(host, "resolve", f"gid:{dest.gid}")))[1]


def start(fabric_map, hosts, locations, addresses=None, **options):
    """Returns once the map is from after the daemons' start, whatever the skew."""
    for host in hosts:
        host.start_acmd({"fabric_map": locations, **options}, addresses and addresses(host))
    clock.sleep(4)  # Twice the skew, since a head ages in real time until it is fetched.
    fabric_map.wait_whole()


def fetch(host, state="fresh"):
    """Makes the host fetch, with a question that leaves nothing in its cache. A loaded machine may take long."""

    def reached():
        host.resolve(sa.Path(dlid=0xBEEF))
        return map_status(host)["state"] == state

    wait_until(reached, f"the map to be {state}")


def pass_check(host, dest):
    """On so small a fabric each host compares each version with the SA, by the first question that it knows."""
    host.resolve(sa.Path(dgid=dest.gid))
    assert metric(host, "map_events_total", event="check") >= 1


def helpers(host):
    pids = Path(f"/proc/{host.daemon.pid}/task/{host.daemon.pid}/children").read_text().split()
    return [int(pid) for pid in pids if b"acmd-fetch" in Path(f"/proc/{pid}/cmdline").read_bytes()]


@pytest.fixture
def published(lab):
    fabric_map = FabricMap(lab.host("node4"))
    fabric_map.start()
    return fabric_map


def test_answers_equal_the_sas_with_mixed_rates_partitions_lmc_and_qos(make_lab):
    lab = make_lab(topology=two_leaves(), lmc=1)
    lab.set_partitions(partitions(lab, node1="full", node2="limited", node4="limited", node5="full"))
    lab.set_qos(policy(lab))
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.start("--qos-policy", lab.folder / "sm/qos-policy.conf")
    hosts = [lab.host("node2"), lab.host("node5")]
    start(fabric_map, hosts, fabric_map.folder, lambda host: f"{host} mlx5_0 1 ffff\n{host}-t mlx5_0 1 8005\n")
    ports = [host.port for host in lab.hosts]
    lab.reset_stats()
    for host in hosts:
        own = host.port
        for pkey in own.pkeys[:2]:
            for port in set(port.gid for port in ports) - {own.gid}:
                lid = next(each.lid for each in ports if each.gid == port)
                for fields in ({}, {"service_id": 0x1234}, {"service_id": ISER}, {"service_id": 9, "qos_class": 8}):
                    for dest in (port, lid, lid + 1):
                        end = {"dlid" if isinstance(dest, int) else "dgid": dest}
                        reply = host.resolve(sa.Path(pkey=pkey, reversible=1, **end, **fields))
                        truth = lab.sa_path(own, dest, pkey=pkey, **fields)
                        assert (reply.path if reply.status == 0 else None) == truth
        assert all(entry["answers"] >= 6 for entry in acmctl(host, "status")["fabric_map"])
        assert "contradicts" not in host.daemon.log()


def test_through_a_cache_in_front_of_the_server_with_tls(published):
    lab = published.host.lab
    one, two, three, four = lab.hosts
    certificate = make_certificate(lab.folder / "tls", [three, four])
    server = Nginx(four, published.folder, certificate)
    cache = Nginx(three, server, certificate)
    start(published, [one, two], cache.url, fabric_map_ca=certificate)
    assert not cache.requests(), "an idle host fetches nothing"
    for host in (one, two):
        fetch(host)
        pass_check(host, three)
        assert origin(host, four) == "fabric_map"
    assert [len([path for path in each.requests() if path.endswith(".map")]) for each in (cache, server)] == [2, 1]

    version = published.json("status")[0]["version"]
    assert map_status(one)["version"] == version
    assert version[:12] in one.run("acmctl", "status").stdout
    assert version[:12] in one.run("acmctl", "doctor", check=False).stdout
    assert "fabric map" in one.run("acmctl", "resolve", f"gid:{four.gid}", "--explain").stdout

    rules = ROOT / "packaging/prometheus"
    subprocess.run(["promtool", "test", "rules", "acmd-map-alerts.test.yml"], cwd=rules, check=True)
    pages = [(published.folder / "metrics").read_text(), one.run("acmctl", "metrics").stdout]
    subprocess.run(["promtool", "check", "metrics"], input=pages[1], text=True, check=True)
    subprocess.run(["promtool", "check", "metrics"], input=pages[0], text=True, check=True)
    names = set(re.findall(r"^acmd_(?:publisher|map)_\w+", "".join(pages), re.MULTILINE))
    assert set(re.findall(r"acmd_\w+", (rules / "acmd-map-alerts.yml").read_text())) <= names
    manual = (ROOT / "docs/map-metrics.md").read_text()
    assert not [name for name in names if f"`{name.split('_', 2)[2]}" not in manual]


def test_an_authority_that_is_taken_out_of_the_file_vouches_for_no_further_head(published):
    lab = published.host.lab
    one, four = lab.hosts[0], published.host
    certificate = make_certificate(lab.folder / "tls", [four])
    trusted = Path(shutil.copy(certificate, lab.folder / "trusted.pem"))
    server = Nginx(four, published.folder, certificate)
    start(published, [one], server.url, fabric_map_ca=trusted)
    fetch(one)
    shutil.copy(make_certificate(lab.folder / "other", [four]), trusted)
    one.run("acmctl", "cache", "flush", "--all")
    one.resolve(sa.Path(dlid=0xBEEF))
    wait_until(lambda: {"problem", "version"} & map_status(one).keys(), "the end of the fetch")
    assert "certificate" in map_status(one).get("problem", "")

    shutil.copy(certificate, trusted)
    fetch(one)


def test_ten_seconds_after_a_change_the_first_answer_is_the_new_one(published):
    lab = published.host.lab
    one, two, three, _ = lab.hosts
    server = Nginx(published.host, published.folder)
    start(published, [one], server.url, fabric_map_http="yes")
    fetch(one)
    pass_check(one, published.host)
    gone = three.gid
    assert [origin(one, dest) for dest in (two, three)] == ["fabric_map"] * 2
    lab.move_lid(two)
    lab.unplug(three)
    clock.sleep(10)  # The promise is about time.
    assert one.resolve(sa.Path(dgid=gone)).status != 0
    origin(one, two)
    fetch(one)
    assert map_status(one)["version"] == published.json("status")[0]["version"]

    published.host.run("acmd-map", "withdraw", published.folder)
    fetch(one, "unusable")
    assert "withdrawn" in map_status(one)["problem"]


def test_a_map_that_cannot_be_trusted_is_not_used(published):
    lab = published.host.lab
    one, two, three, four = lab.hosts
    published.wait_whole()
    head = (published.folder / "ffff/head").read_bytes()
    version = published.json("status")[0]["version"]

    def folder(name, head_bytes, mode=0o755):
        path = lab.folder / name
        (path / "ffff").mkdir(parents=True)
        path.chmod(mode)
        if head_bytes is None:  # The real head, which stays fresh.
            (path / "ffff/head").symlink_to(published.folder / "ffff/head")
        else:
            (path / "ffff/head").write_bytes(head_bytes)
        return path

    cut = folder("cut", None)
    (cut / f"ffff/{version}.map").write_bytes((published.folder / f"ffff/{version}.map").read_bytes()[:-9])
    large = folder("large", bytes(1 << 20))
    server = Nginx(four, published.folder, make_certificate(lab.folder / "tls", [four]))
    cases = [(lab.folder / "none", "No such file"), (folder("short", head[:-5]), "cut off"), (cut, "bytes in place of"),
             (folder("open", None, 0o777), "others than root"), (large, "longer than 4096"),
             (Nginx(three, large).url, "longer than 4096"), (server.url, "certificate")]
    one.start_acmd({"fabric_map": " ".join(str(place) for place, _ in cases), "fabric_map_http": "yes"})
    fetch(one, "unusable")
    problems = map_status(one)["problem"].split("; ")
    for (place, why), problem in zip(cases, problems, strict=True):
        assert problem.startswith(f"{place}: ") and why in problem
    assert origin(one, two) == "sa_query"
    one.daemon.wait_for_log("fabric map is not used")
    assert one.daemon.logged("fabric map") == 1
    assert "the fabric map is not used" in " ".join(one.run("acmctl", "doctor", check=False).stdout.split())

    one.write_config({"fabric_map": f"{lab.folder}/none {published.folder}"})
    one.run("acmctl", "reload")
    fetch(one)
    assert map_status(one)["location"] == str(published.folder)
    assert len(helpers(one)) == 2


def test_a_helper_that_hangs_is_killed_and_none_outlives_the_daemon(published):
    one, two = published.host.lab.hosts[:2]
    start(published, [one], published.folder)
    (stuck,) = helpers(one)
    assert re.search(r"CapPrm:\s+0+$", Path(f"/proc/{stuck}/status").read_text(), re.MULTILINE)
    os.kill(stuck, signal.SIGSTOP)  # As a read from a dead file server would leave it.
    assert origin(one, two) == "sa_query"
    assert metric(one, "map_events_total", event="late") == 1, "it has not waited for the helper's end"
    one.daemon.wait_for_log("no answer within")
    fetch(one)
    wait_until(lambda: not Path(f"/proc/{stuck}").exists())
    (helper,) = helpers(one)
    one.daemon.kill()
    wait_until(lambda: not Path(f"/proc/{helper}/fd/0").exists())


def test_a_helper_keeps_no_descriptor_that_the_daemon_inherited(published):
    one = published.host.lab.hosts[0]
    with open(__file__) as inherited:
        one.start_acmd({"fabric_map": published.folder}, pass_fds=[inherited.fileno()])
    fetch(one)
    (helper,) = helpers(one)
    held = {pid: {str(fd.resolve()) for fd in Path(f"/proc/{pid}/fd").iterdir()} for pid in (one.daemon.pid, helper)}
    assert __file__ in held[one.daemon.pid] - held[helper]


def test_plain_http_needs_its_option(lab):
    host = lab.host("node1")
    host.write_config({"fabric_map": "http://10.0.0.4"})
    result = host.run("acmd", "--check", check=False)
    assert result.returncode == 1 and "fabric_map_http" in result.stderr


def test_a_rule_for_a_tenants_folder_keeps_others_out(published):
    one, two = published.host.lab.hosts[:2]
    published.wait_whole()
    server = Nginx(published.host, published.folder, rule=f"location /ffff/ {{ allow {one.ipv4}; deny all; }}")
    get = ("curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}")
    assert [host.run(*get, f"{server.url}/{path}").stdout
            for host, path in ((one, "ffff/head"), (two, "ffff/head"), (one, "names.json"))] == ["200", "403", "404"]
