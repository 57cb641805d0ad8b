"""The lab's ports answer a vendor's Get as Linux does, with no program running on them."""

import ipaddress

import pytest
from harness import BUILD, LabError, sa

REFUSED = "0xc"


def probe(host, *targets, pkey=0xFFFF, oui=0x02AC4D, patience=30000):
    """Takes pairs of a LID and a GID. Gives the status and the sender's LID of each reply, or None for silence."""
    index = [key | 0x8000 for key in host.port.pkeys].index(pkey)
    lines = host.run(BUILD / "tests/vendor_mads", "get", oui, index, patience,
                     *(word for target in targets for word in target)).stdout.splitlines()
    return [None if line == "silence" else (line.split()[0], int(line.split()[1])) for line in lines]


def at(host):
    return host.port.lid, host.gid


def silent(host, *targets, **arguments):
    return probe(host, *targets, patience=20, **arguments) == [None] * len(targets)


def test_only_the_port_with_that_lid_and_gid_answers(make_lab):
    lab = make_lab(lmc=1)
    one, two, three, four = lab.hosts
    lid, gone = two.port.lid, at(four)
    lab.unplug(four)
    lab.sm("stop")
    assert probe(one, at(two), (lid + 1, two.gid), at(one)) == [(REFUSED, n) for n in (lid, lid + 1, one.port.lid)]
    assert silent(one, (lid, three.gid), (4000, two.gid), gone)
    stats = lab.stats()
    assert (stats.probes("node1"), stats.probes_answered("node1"), stats.probes_received("node2")) == (6, 3, 2)
    assert stats.sa() == 0


def test_an_alias_guid_answers(lab):
    one, two = lab.hosts[:2]
    alias = two.port.lid, "fe80::200:9:0:1"
    assert silent(one, alias)
    record = alias[0].to_bytes(2, "big") + bytes(14) + (0x0200000900000001).to_bytes(8, "big") + bytes(48)
    lab.ask_sa(two, sa.Mad(sa.SET, 0x30, record, mask=0b100011, sm_key=1))
    assert probe(one, alias) == [(REFUSED, alias[0])]


def test_two_limited_members_do_not_talk(lab):
    one, two, three, four = lab.hosts
    lab.set_partitions(f"Default=0x7fff : ALL=full;\none=0x0001 : {one.port.guid:#x}=full, {two.port.guid:#x}=limited, "
                       f"{three.port.guid:#x}=limited;")
    assert probe(one, at(two), pkey=0x8001) == [(REFUSED, two.port.lid)]
    assert probe(two, at(one), pkey=0x8001) == [(REFUSED, one.port.lid)]
    assert silent(two, at(three), at(four), pkey=0x8001)


def test_a_port_beyond_a_pulled_trunk_is_silent(make_lab):
    lab = make_lab(topology='Switch 4 "left"\n[1] "right"[1]\nSwitch 4 "right"\n'
                            'Ca 1 "a"\n[1] "left"[2]\nCa 1 "b"\n[1] "right"[2]\n')
    near, far = lab.hosts
    target = at(far)
    lab.command("trunk", "unplug", "left", 1)
    assert silent(near, target)
    lab.command("trunk", "replug", "right", 1)
    assert probe(near, target) == [(REFUSED, target[0])]


def test_an_agent_that_serves_the_class_and_oui_gets_the_request(lab):
    one, two = lab.hosts[:2]
    two.spawn(BUILD / "tests/vendor_mads", "serve", 7).wait_for_log("ready")
    assert probe(one, at(two), oui=7) == [("0", two.port.lid)]
    assert probe(one, at(two)) == [(REFUSED, two.port.lid)]


def test_faults(lab):
    one, two, three, _ = lab.hosts
    lab.answer_no_probes(two)
    assert silent(one, at(two))
    assert all(probe(one, at(three)) + probe(two, at(one)))
    lab.answer_no_probes()
    assert silent(one, at(three))
    lab.heal()
    lab.drop("probe", count=1)
    assert probe(one, at(two), at(two), patience=200) == [None, (REFUSED, two.port.lid)]
    lab.delay("probe", 60000)
    assert silent(one, at(two))


def test_phantoms(lab):
    one = lab.hosts[0]
    gids = {1000 + number: str(ipaddress.ip_address("fe80::5:0:0") + number) for number in range(40000)}
    lab.set_phantoms(gids)
    some = list(gids.items())[::100]
    with lab.capture() as capture:
        assert probe(one, *some) == [(REFUSED, lid) for lid, _ in some]
        assert [(packet.dlid, packet.dgid) for packet in capture.packets("probe")] == some
    assert silent(one, (1000, gids[1001]))
    with pytest.raises(LabError, match="is taken"):
        lab.set_phantoms({one.port.lid: "fe80::1"})
