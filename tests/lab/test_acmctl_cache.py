"""acmctl cache."""

import json
import socket

from acmctl import FAILED, OK, ctl, ctl_json
from harness import acm, wait_until
from harness.process import PATIENCE
from resolving import by_gid, resolve_all, route_file, start


def listed(host, *words, status=OK):
    listing = ctl_json(host, "cache", "list", *words, status=status)
    return ([entry["address"] for entry in listing["addresses"]], [entry["path"]["dlid"] for entry in listing["paths"]])


def test_warm_list_and_flush(make_lab):
    lab = make_lab(partitions="Default=0x7fff : ALL=full;\nblue=0x0001 : ALL=full;\n")
    one, two, three = start(lab, "node1", "node2", "node3")
    ctl(one, "cache", "flush", "--all")
    assert ctl(one, "cache", "list") == "0 addresses, 0 paths\n"
    assert ctl(one, "cache", "warm", "node[2-3]", "--source", "node1").startswith("Resolved 2 destinations in")
    lab.reset_stats()
    assert [reply.status for reply in resolve_all(one, ["node2", "node3"])] == [acm.OK] * 2
    assert (lab.stats().sa(host="node1"), lab.stats().multicasts("node1")) == (0, 0)

    names, lids = ["node2", "node3"], sorted([two.lid, three.lid])
    assert listed(one) == listed(one, "--port", "mlx5_0") == listed(one, "--port", "mlx5_0/1") == (names, lids)
    assert (listed(one, "--addresses"), listed(one, "--paths")) == ((names, []), ([], lids))
    for spelling in ("node2", "NODE2", f"gid:{two.gid}"):
        assert listed(one, spelling) == (["node2"], [two.lid])
    assert listed(one, f"lid:{two.lid}") == ([], [two.lid])
    assert listed(one, "node9", status=FAILED) == listed(one, "--port", "mlx5_0/2") == ([], [])
    ctl(one, "cache", "warm", f"gid:{three.gid}", "--pkey", "0x8001")
    assert (listed(one, "--pkey", "1"), listed(one, "--suspect")) == (([], [three.lid]), ([], []))

    assert ctl(one, "cache", "flush", "node3") == "Forgot 1 address and 2 paths.\n"
    assert listed(one) == (["node2"], [two.lid])
    lab.raise_event("reregister", one)
    wait_until(lambda: listed(one, "--suspect") == ([], [two.lid]), "the path to be in doubt")
    assert ctl_json(one, "cache", "flush", "--all") == {"addresses": 1, "paths": 1}

    warmed = ctl_json(one, "cache", "warm", "--timeout", 1, "node2,gid:fe80::99,absent", status=FAILED)
    assert warmed["resolved"] == 1
    assert [failure["destination"] for failure in warmed["failures"]] == ["gid:fe80::99", "absent"]


def test_what_is_exported_can_be_preloaded(lab):
    one, *others = start(lab)
    questions = [address for host in others for address in (host.name, host.ipv4, host.ipv6)]
    ctl(one, "cache", "warm", *questions)
    paths = [reply.path for reply in resolve_all(one, questions)]
    one.write_config(hosts=ctl(one, "cache", "export", "hosts"), routes=ctl(one, "cache", "export", "routes"))
    for host in lab.hosts:
        host.daemon.stop()

    start(lab, "node1", options={"addr_preload": "acm_hosts", "route_preload": "opensm_full_v1"})
    one.daemon.wait_for_log("preloading 3 routes")
    assert all(paths) and [reply.path for reply in resolve_all(one, questions)] == paths
    assert (lab.stats().sa(), lab.stats().multicasts()) == (1, 0), "one path is checked"
    assert ctl_json(one, "doctor")["findings"] == []
    ctl(one, "resolve", "--verify", *questions)


def test_a_listing_of_48000_paths_lets_hits_through(lab):
    count = 48_000
    one = lab.host("node1")
    port, real = one.port, lab.host("node2").port
    invented = [(0x1_0000 + i, 100 + i) for i in range(count - 1)]
    lab.set_phantoms({100: "fe80::1:0"})
    one.write_config(routes=route_file((port.guid, port.lid), [(real.guid, real.lid)] + invented))
    one.start_acmd({"route_preload": "opensm_full_v1", "route_refresh": 60})
    one.daemon.wait_for_log(f"preloading {count} routes")
    wait_until(lambda: ctl_json(one, "status")["endpoints"][0]["cached_paths"] == count, "the routes")
    assert one.resolve(by_gid(real.gid)).path, "the SA agrees with the file"
    assert ctl(one, "cache", "list").endswith(f"\n0 addresses, {count} paths\n")

    with socket.socket(socket.AF_UNIX) as control, one.client() as client:
        control.settimeout(PATIENCE)
        control.connect(str(one.run_dir / "acmd/control.sock"))
        control.sendall(b'{"version": 1, "command": "cache_list"}\n')
        lines = iter(control.makefile("rb"))
        for number in range(4000):
            assert next(lines).startswith(b'{"item"')
            if number % 100 == 0:
                assert client.resolve(by_gid("fe80::1:0"), flags=acm.NO_DELAY).path.dlid == 100
        # A flush cuts the listing short, so the daemon was still making it when it answered those hits.
        ctl(one, "cache", "flush", "--all")
        while "item" in (last := json.loads(next(lines))):
            number += 1
    assert last == {"result": {}} and number < count // 2
