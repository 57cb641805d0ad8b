"""acmd-map against OpenSM: what it publishes is the SA's answer, and stops being published when it is not."""

import os
import re
import resource
import signal
import subprocess
import time

import pytest
from harness import BUILD, clock, sa, wait_until
from harness.fabric_map import FabricMap
from harness.qos import qos_policy
from harness.topology import fat_tree

RATES = ["4xEDR", "4xQDR", "4xEDR", "1xSDR", "4xFDR", "4xEDR"]
FIELDS = ("sgid", "slid", "dgid", "dlid", "sl", "flow_label", "hop_limit", "tclass")

PORT_GROUPS = """
port-groups
    port-group
        name: storage
        port-guid: 0x1234,
                   {storage:#x}
    end-port-group
end-port-groups
"""
ULPS = """
qos-ulps
    iser : 4  # At its usual port.
end-qos-ulps
"""
ISER = 0x1060CBC


def two_leaves():
    """node1 to node6. The leaves are joined by a fast cable, and through a spine by slow ones."""
    lines = ['Switch 4 "spine"', '[1] "left"[5] # 4xSDR', '[2] "right"[5] # 4xSDR',
             'Switch 6 "left"', '[6] "right"[6] # 4xEDR', 'Switch 6 "right"']
    for index, rate in enumerate(RATES):
        lines += [f'Ca 1 "node{index + 1}"', f'[1] "{("left", "right")[index // 3]}"[{index % 3 + 1}] # {rate}']
    return "\n".join(lines) + "\n"


def ring(size=6):
    """A host on each switch of a ring, where no single lane is free of deadlock."""
    lines = []
    for index in range(size):
        lines += [f'Switch 3 "s{index}"', f'[1] "s{(index + 1) % size}"[2]', f'Ca 1 "node{index + 1}"',
                  f'[1] "s{index}"[3]']
    return "\n".join(lines) + "\n"


def partitions(lab, **members):
    ports = ", ".join(f"{lab.host(name).port.guid:#x}={kind}" for name, kind in members.items())
    return f"Default=0x7fff, ipoib : ALL=full;\nTenant=0x5 : {ports};"


def policy(lab, services="0x1000-0x1fff, 5", bulk=2):
    return (PORT_GROUPS.format(storage=lab.host("node5").port.guid)
            + qos_policy(bulk=({"service-id": services, "destination": "storage"}, {"sl": bulk, "mtu-limit": 3}),
                         urgent=({"qos-class": "7-9"}, {"sl": 5}))
            + ULPS)


def as_shown(path):
    return path and (*(getattr(path, name) for name in FIELDS), 128 << path.mtu, path.rate, path.lifetime)


def shown(fabric_map, pkey=0xFFFF, *flags, **fields):
    flags += tuple(f"--{name.replace('_', '-')}={value}" for name, value in fields.items())
    (partition,) = fabric_map.json("show", "--paths", f"--partition={pkey:x}", *flags)
    return {(*(path[name] for name in FIELDS), path["mtu"], path["rate_code"], path["lifetime_code"])
            for path in partition["paths"]}


def sources(lab):
    return {port.gid: port for ports in lab.ports().values() for port in ports if port.state == "active"}


def assert_right(fabric_map, pkey=0xFFFF, **fields):
    """Each path that the map has is the SA's answer to the source itself. Returns them."""
    lab, paths = fabric_map.host.lab, shown(fabric_map, pkey, **fields)
    by_lid = {port.lid: port for port in sources(lab).values()}
    for path in paths:
        sgid, slid, dgid, dlid = path[:4]
        assert as_shown(lab.sa_path(by_lid[slid], dgid, sgid=sgid, dlid=dlid, pkey=pkey, **fields)) == path
    return paths


def assert_whole(fabric_map, pkey=0xFFFF, **fields):
    """And it has each of the SA's answers between hosts."""
    lab, paths = fabric_map.host.lab, assert_right(fabric_map, pkey, **fields)
    ports = sources(lab).values()
    truths = {as_shown(lab.sa_path(one, other, pkey=pkey, **fields)) for one in ports for other in ports}
    assert truths - {None} <= paths
    return paths


def sm_errors(lab):
    """What OpenSM's SA has logged."""
    return re.findall(r".* ERR (?:1F|21|46|44|18|1D|51|1A).*", (lab.folder / "sm/opensm.log").read_text())


def compare_rows(fabric_map, ports, ignore_sl=False):
    """The map has just the SA's paths from these ports to all hosts. Returns them."""
    lab = fabric_map.host.lab
    gids = set(sources(lab))

    def of_hosts(paths):
        return {(*path[:4], ignore_sl or path[4], *path[5:]) for path in paths if path[2] in gids}

    truths = set()
    for port in ports:
        row = lab.sa_table(port, sa.Path(sgid=port.gid, slid=port.lid, pkey=0xFFFF, reversible=1, numb_path=127))
        truths |= of_hosts(map(as_shown, row))
    flags = [()] if len(ports) == len(gids) else [("--from", port.lid) for port in ports]
    assert of_hosts(path for each in flags for path in shown(fabric_map, 0xFFFF, *each)) == truths
    return truths


def after(change, fabric_map, *questions):
    """The very first head from after the change names nothing that is wrong, and then the map fills again."""
    assert fabric_map.publisher
    before = [shown(fabric_map, **question) for question in questions or [{}]]
    change()
    fabric_map.wait_seen(time.time())
    fabric_map.publisher.signal(signal.SIGSTOP)
    for question in questions or [{}]:
        assert_right(fabric_map, **question)
    fabric_map.publisher.signal(signal.SIGCONT)
    fabric_map.wait_whole()
    assert [assert_whole(fabric_map, **question) for question in questions or [{}]] != before


@pytest.fixture
def mapped(lab):
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish()
    return fabric_map


def test_every_answer_is_the_sas_with_mixed_rates_partitions_lmc_and_qos(make_lab):
    lab = make_lab(topology=two_leaves(), lmc=1)
    lab.set_partitions(partitions(lab, node1="full", node2="limited", node4="limited", node5="full"))
    lab.set_qos(policy(lab))
    fabric_map = FabricMap(lab.host("node3"))  # No member of the tenant's.
    fabric_map.publish("--qos-policy", lab.folder / "sm/qos-policy.conf")
    assert not sm_errors(lab) and not lab.stats().sa("PathRecord", method="GetTable")

    questions = [{}, {"service_id": 0xFFF}, {"service_id": 0x1FFF}, {"service_id": 5, "qos_class": 8},
                 {"qos_class": 9}, {"service_id": ISER, "qos_class": 0}]
    answers = [assert_whole(fabric_map, pkey, **fields) for pkey in (0xFFFF, 0x8005) for fields in questions]
    assert {path[4] for paths in answers for path in paths} == {0, 2, 4, 5}
    assert len({path[9] for path in answers[0]}) >= 4
    ports = sources(lab)
    one, two, four = (lab.host(name).port for name in ("node1", "node2", "node4"))
    assert not [path for path in answers[len(questions)] if path[0] == two.gid and path[2] in (two.gid, four.gid)]
    assert as_shown(lab.sa_path(two, one, pkey=5)) in answers[len(questions)]
    for dest in (one.gid, one.lid, one.lid + 1, four.gid, four.lid + 1, one.sm_lid):
        assert shown(fabric_map, 0xFFFF, "--to", dest) == {as_shown(lab.sa_path(port, dest)) for port in ports.values()}
    assert "0 of 200 paths differ" in lab.host("node5").run("acmd-map", "check", fabric_map.folder).stdout
    assert f"  node2 ({two.gid}) LID" in fabric_map.host.run("acmd-map", "show", fabric_map.folder, "--paths").stdout
    assert not lab.stats().violations


def test_each_routing_engine_on_three_levels_with_slow_and_missing_trunks(make_lab):
    odd = {("leaf0", "spine0"): "1xEDR", ("spine3", "core2"): "4xDDR", ("node4", "leaf1"): "4xQDR",
           ("node9", "leaf4"): "4xFDR", ("leaf5", "spine5"): "12xDDR"}
    lab = make_lab(topology=fat_tree(3, 2, 2, 2, 2, lambda *ends: odd.get(ends, "4xEDR")))
    ports = list(sources(lab).values())
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish()
    cables = fabric_map.report()["slow_cables"]
    (slowest,) = [each for each in cables if {each["from"]["name"], each["to"]["name"]} == {"leaf0", "spine0"}]
    assert slowest["gbps"] == 25 and slowest["share"] > 0
    assert "at 25 Gb/s and MTU 2048, slows" in fabric_map.host.run("acmd-map", "status", fabric_map.folder).stdout

    def follow(engine):
        lab.command("routing", engine)  # No port hears of it, and the SM's count of packets may end where it was.
        if engine in ("lash", "nue", "dfsssp"):  # Without a sign of the restart, only chance would find their SLs.
            fabric_map.publisher.stop()
            fabric_map.start()
        fabric_map.wait_whole()
        assert f"{engine} tables configured" in (lab.folder / "sm/opensm.log").read_text()
        return compare_rows(fabric_map, ports, ignore_sl=engine == "dfsssp")

    assert len({frozenset(follow(engine)) for engine in ("ftree", "updn", "sssp")}) > 1
    lab.command("trunk", "unplug", "leaf2", 3)
    lab.command("trunk", "unplug", "leaf3", 4)  # Those two now share no plane.
    counts = {engine: len(follow(engine)) for engine in ("minhop", "dnup", "dor", "lash", "nue", "dfsssp")}
    assert counts["minhop"] == len(ports) ** 2 > counts["dnup"]


def test_a_large_fabric_is_followed_without_reading_all_of_it(make_lab):
    """One high LID makes the forwarding tables large."""
    slow = ("leaf3", "spine1")
    lab = make_lab(topology=fat_tree(1, 72, 1, 2, rate=lambda *ends: "1xEDR" if ends == slow else "4xEDR"))
    lab.move_lid("node72", to=49000)
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish()
    for change in (lambda: lab.unplug("node9"), lambda: lab.command("trunk", "unplug", "leaf3", 2),
                   lambda: lab.replug("node9"), lambda: lab.command("trunk", "replug", "leaf3", 2)):
        with lab.capture() as capture:
            change()
            fabric_map.wait_whole()
            mads = [packet.mad for packet in capture.packets("to-sa")]
        assert [mad for mad in mads if mad.attribute == 0x12 and mad.mask >> 15], "a search for ports by their state"
        compare_rows(fabric_map, [lab.host(name).port for name in ("node4", "node8", "node72")])
    assert fabric_map.metric('changes_total{cause="trunk"}') == 2
    assert not fabric_map.metric('changes_total{cause="unexplained"}') and not sm_errors(lab)


def test_groups_of_ports_by_name_and_by_partition(make_lab):
    lab = make_lab(8)
    other = f"Other=0x6 : {lab.host('node4').port.guid:#x};"
    lab.set_partitions(partitions(lab, node2="full", node3="limited") + other)
    groups = {"a": 'port-name: "node6 mlx5_0/P1"', "b": "partition: Tenant", "c": "pkey: 0x6", "d": "node-type: SELF"}
    lab.set_qos("port-groups\n"
                + "".join(f"port-group\nname: {name}\n{line}\nend-port-group\n" for name, line in groups.items())
                + "end-port-groups\n"
                + qos_policy(**{f"to{name}": ({"destination": name}, {"sl": sl}) for sl, name in enumerate(groups, 1)}))
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish("--qos-policy", lab.folder / "sm/qos-policy.conf")
    assert {path[4] for path in assert_whole(fabric_map)} == {0, 1, 2, 3, 4}
    assert not lab.stats().sa("PathRecord", method="GetTable")


def test_qos_with_no_policy_has_one_profile(make_lab):
    lab = make_lab(qos="qos-ulps\ndefault : 0\nend-qos-ulps\n")
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish("--qos-policy", "none")
    assert assert_whole(fabric_map, service_id=0x1069C40, qos_class=3)
    assert len(fabric_map.json("show")[0]["profiles"]) == 1


def test_sls_that_depend_on_the_pair(make_lab):
    lab = make_lab(topology=ring())
    lab.command("routing", "lash")
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish()
    assert len({path[4] for path in assert_whole(fabric_map)}) > 1
    after(lambda: lab.command("trunk", "unplug", "s2", 1), fabric_map)


def test_an_engine_that_chooses_sls_is_known_from_the_sms_configuration(make_lab):
    """On one switch no pair shows it."""
    lab = make_lab(4, sm_host="node1")
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish()
    assert not lab.stats().sa("PathRecord", method="GetTable")
    lab.command("routing", "lash")
    wait_until(lambda: lab.stats().sa("PathRecord", method="GetTable") >= 4, "each row to be read")
    fabric_map.wait_whole()
    assert assert_whole(fabric_map)


def test_sls_that_the_sa_picks_at_random(make_lab):
    lab = make_lab(topology=ring(), qos="qos-ulps\ndefault : 0\nend-qos-ulps\n")
    lab.command("routing", "dfsssp")
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.start("--qos-policy", "none").wait_for_log("picks among several SLs")
    fabric_map.wait_whole()
    clock.wait_idle()  # The metrics follow the head.
    changes = fabric_map.metric("changes_total")
    fabric_map.wait_whole()
    assert fabric_map.metric("changes_total") == changes
    assert "0 of 100 paths differ" in fabric_map.host.run("acmd-map", "check", fabric_map.folder).stdout


def test_alias_guids(mapped):
    lab, two = mapped.host.lab, mapped.host.lab.host("node2").port
    # A GUIDInfoRecord that sets the second GUID of the first block.
    record = two.lid.to_bytes(2, "big") + bytes(14) + (0x0200000900000001).to_bytes(8, "big") + bytes(48)
    after(lambda: lab.ask_sa(two, sa.Mad(sa.SET, 0x30, record, mask=0b100011, sm_key=1)), mapped)
    paths = shown(mapped)
    assert len({path[2] for path in paths if path[0] == "fe80::200:9:0:1"} - {"fe80::200:9:0:1"}) >= 3
    assert len([path for path in paths if path[2] == "fe80::200:9:0:1"]) == 4
    assert not shown(mapped, 0xFFFF, "--to", two.lid), "the SA alone knows which GUID it names for that LID"


def test_ports_that_leave_arrive_and_move(mapped):
    lab = mapped.host.lab
    lab.drop("from-sa", method="Report")  # It must not depend on traps.
    after(lambda: lab.unplug("node3"), mapped)
    after(lambda: lab.replug("node3"), mapped)
    after(lambda: lab.move_lid("node2"), mapped)
    after(lambda: lab.move_lid("node1"), mapped)


def test_a_link_between_switches(make_lab):
    lab = make_lab(topology=two_leaves())
    fabric_map = FabricMap(lab.host("node4"))  # Its own link is so slow that its own row shows nothing.
    fabric_map.publish()
    after(lambda: lab.command("trunk", "unplug", "left", 6), fabric_map)
    after(lambda: lab.command("trunk", "replug", "left", 6), fabric_map)


def test_partitions_that_change(mapped):
    lab = mapped.host.lab
    lab.set_partitions(partitions(lab, node1="full", node2="limited", node3="full"))
    wait_until(lambda: len(mapped.json("status")) == 2)
    mapped.wait_whole()
    after(lambda: lab.set_partitions(partitions(lab, node1="full", node2="limited", node3="limited")),
          mapped, {"pkey": 0x8005})
    after(lambda: lab.set_partitions(partitions(lab, node1="full", node2="limited", node4="full")),
          mapped, {"pkey": 0x8005})


def test_a_new_sm(mapped):
    lab = mapped.host.lab

    def fail_over():
        lab.sm("stop")
        lab.move_lid("node3")
        lab.sm("failover")

    after(fail_over, mapped)
    assert mapped.json("status")[0]["sm_lid"] == mapped.host.port.sm_lid


def test_a_new_policy(make_lab):
    lab = make_lab(topology=two_leaves())
    lab.set_qos(policy(lab))
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish("--qos-policy", lab.folder / "sm/qos-policy.conf")
    after(lambda: lab.set_qos(policy(lab, "0x1800-0x2fff", 3)), fabric_map, {"service_id": 0x1000},
          {"service_id": 0x2000})
    after(lambda: lab.set_qos(None), fabric_map, {"service_id": 0x2000})


def test_without_the_policy_no_question_with_qos_fields_is_answered(make_lab):
    lab = make_lab(qos="qos-ulps\ndefault : 1\niser : 4\nend-qos-ulps\n")
    fabric_map = FabricMap(lab.host("node1"))
    assert fabric_map.publish().logged("no SM runs on this port; give --qos-policy")
    assert assert_whole(fabric_map)
    assert not shown(fabric_map, service_id=1) and not shown(fabric_map, qos_class=0)
    after(lambda: lab.set_qos("qos-ulps\ndefault : 2\nend-qos-ulps\n"), fabric_map)


def test_a_standby_takes_over_from_a_killed_publisher(make_lab):
    lab = make_lab(40)
    fabric_map = FabricMap(lab.host("node1"))
    first = fabric_map.publish()
    version = fabric_map.json("status")[0]["version"]
    standby = fabric_map.start(host=lab.host("node2"))
    standby.wait_for_log("standing by")
    first.kill()
    assert fabric_map.json("show")[0]["ends"] > 40
    fabric_map.wait_whole()
    assert fabric_map.json("status")[0]["version"] == version
    assert standby.stop() == 0


def test_a_disk_that_takes_no_more_leaves_the_last_good_map(mapped):
    lab, publisher = mapped.host.lab, mapped.publisher
    resource.prlimit(publisher.pid, resource.RLIMIT_FSIZE, (16, resource.RLIM_INFINITY))
    since = time.time()
    lab.unplug("node3")
    lab.reset_stats()
    wait_until(lambda: lab.stats().sa(attribute="ClassPortInfo") >= 6, "three rounds")
    (last,) = mapped.json("show")
    assert last["seen"] < since and last["rows"] == 4 and last["ends"] >= 4
    resource.prlimit(publisher.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    mapped.wait_whole()
    assert_whole(mapped)
    assert publisher.stop() == 0  # While it runs, it has a draft now and then.
    assert mapped.metric('failures_total{step="write"}') >= 1
    assert not list(mapped.folder.glob("*/.draft*"))


def test_a_damaged_file_is_written_again(mapped):
    file = mapped.folder / "ffff" / f"{mapped.json('status')[0]['version']}.map"
    content = file.read_bytes()
    file.write_bytes(bytes(len(content)))
    mapped.wait_whole()
    assert file.read_bytes() == content


def test_withdraw(mapped):
    host = mapped.host
    assert "partition 0xffff: whole, 100% of the paths" in host.run("acmd-map", "status", mapped.folder).stdout
    host.run("acmd-map", "withdraw", mapped.folder)
    mapped.publisher.wait_for_log("the map is withdrawn, until")
    status = host.run("acmd-map", "status", mapped.folder, check=False)
    assert (status.returncode, "withdrawn" in status.stdout) == (1, True)
    assert not shown(mapped)
    host.run("acmd-map", "withdraw", "--undo", mapped.folder)
    mapped.wait_whole()


def test_check_finds_a_path_that_is_no_longer_true(mapped):
    mapped.publisher.stop()
    mapped.host.lab.unplug("node3")
    result = mapped.host.run("acmd-map", "check", mapped.folder, check=False)
    assert result.returncode == 1
    assert "the SA:  no records" in result.stdout or " old" in result.stdout  # A loaded machine may be that slow.


def test_the_sa_key(lab, tmp_path):
    key, fabric_map = tmp_path / "key", FabricMap(lab.host("node1"))
    key.write_bytes(b"\xef\xbb\xbf0x0000000000000001\r\n")  # OpenSM's own, in a lab.
    with lab.capture() as capture:
        fabric_map.publish("--sa-key-file", key, key=False)
        assert {packet.mad.sm_key for packet in capture.packets("to-sa")} == {1}


def test_without_the_key_status_names_a_tenant_and_the_sms_log_stays_empty(lab):
    lab.set_partitions(partitions(lab, node1="full", node2="full"))
    fabric_map = FabricMap(lab.host("node1"))
    fabric_map.publish(key=False)
    fabric_map.wait_whole()
    status = fabric_map.host.run("acmd-map", "status", fabric_map.folder)
    assert re.search("partition 0x8005: no map .*SA key", status.stdout)
    assert not sm_errors(lab)
    assert_whole(fabric_map)


@pytest.mark.parametrize("words, status, message", [
    (["status", "{folder}/none"], 1, "No such file"),
    (["status", "{folder}"], 1, "holds no map"),
    (["withdraw", "{folder}"], 1, "holds no map"),
    (["publish", "{folder}/key/map"], 1, "cannot create"),
    (["publish", "{folder}", "--sa-key-file", "{folder}/key"], 1, "must hold the SA key alone"),
    (["publish", "{folder}", "--qos-policy", "{folder}/none"], 1, "No such file"),
    (["publish", "{folder}", "--share", "0"], 2, "from 1 to 100"),
    (["show", "{folder}", "--to", "node1"], 2, "not a GID or LID"),
])
def test_bad_input(tmp_path, words, status, message):
    (tmp_path / "key").write_text("sa_key secret\n")
    result = subprocess.run([BUILD / "bin/acmd-map", *(word.format(folder=tmp_path) for word in words)],
                            capture_output=True, text=True, timeout=30, check=False)
    assert (result.returncode, message in result.stderr, "secret" in result.stderr) == (status, True, False)
    assert os.listdir(tmp_path) == ["key"]
