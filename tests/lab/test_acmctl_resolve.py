"""acmctl resolve and paths."""

import re

from acmctl import ACMCTL, FAILED, ctl, ctl_json, metric, on_terminal
from daemon_tools import QOS_POLICY, QOS_SERVICE
from harness import Topology, sa
from resolving import start


def path_of(host, *words):
    answer, = ctl_json(host, "resolve", *words)["answers"]
    return answer["path"]


def test_a_dead_name_holds_up_no_other_destination(lab):
    one, = start(lab, "node1", options={"timeout": 600_000})
    resolving = one.spawn(ACMCTL, "resolve", "absent", *(f"lid:{host.lid}" for host in lab.hosts[1:]))
    resolving.wait_for(lambda: metric(one, "cached_paths") == 3, "the other paths")
    assert metric(one, "open_questions") == 1


def test_a_host_list_gives_a_table_and_failures_by_cause(lab):
    one, *others = start(lab, options={"timeout": 1, "retries": 0})
    text = ctl(one, "resolve", "node[2-4],nod[1-2]", "gid:fe80::99", status=FAILED)
    for host in others:
        assert re.search(rf"^{host} +{host.gid} +{host.lid} +0xffff +0 +2048 +40 Gb/s +miss", text, re.MULTILINE)
    assert "3 of 6 failed.\nnod1, nod2: address step: no host answered" in text
    assert "gid:fe80::99: path step: the SA knows no path" in text
    assert "Resolving" not in text and "Resolving 3 destinations" in on_terminal(one, "resolve", "node[2-4]")


def test_explain_shows_each_step(lab):
    # The kernel's probe would race with the peer's reply.
    one, two = start(lab, "node1", "node2", options={"addr_fallback": "none"})
    ctl(one, "cache", "flush", "--all")
    cold, warm = (ctl(one, "resolve", "--explain", two.ipv4) for _ in range(2))
    assert re.fullmatch(
        rf"{two.ipv4}: miss in .*\n"
        rf"  endpoint  mlx5_0/1 P_Key 0xffff \({one.ipv4}\), because the routing table leads through it\n"
        rf"  address   GID {two.gid}, from that host's reply, after .*\n"
        rf"  path      LID {one.lid} to {two.lid}, SL 0, MTU 2048, 40 Gb/s, from an SA query, after .*\n"
        r"  reason    unknown: no path was known\n", cold)
    assert warm.startswith(f"{two.ipv4}: hit in") and len(re.findall(r"cached \S+ \w+ ago", warm)) == 2

    for words, code, step in (("node2 --source nobody", "unknown_source", "endpoint"),
                              ("node2 --pkey 0x8007", "no_endpoint", "endpoint"),
                              ("lid:0", "bad_destination", "address"),
                              ("node2 --mtu 4096", "no_path", "path"),
                              ("node1 --mtu 4096", "constraints_unmet", "path")):
        answer, = ctl_json(one, "resolve", *words.split(), status=FAILED)["answers"]
        assert (answer["failure"]["code"], answer["failure"]["step"]) == (code, step) and answer["failure"]["cure"]


def test_verify_names_the_field_that_differs_from_the_sas(make_lab):
    policy = "qos-ulps\n  default : {}\nend-qos-ulps\n"
    lab = make_lab(qos=policy.format(1))
    one, _ = start(lab, "node1", "node2")
    assert re.search(r"yes\n$", ctl(one, "resolve", "--verify", "node2"))
    lab.set_qos(policy.format(2))  # No host hears of that.
    answer, = ctl_json(one, "resolve", "--verify", "node2", status=FAILED)["answers"]
    assert answer["verify"] == {"differences": [{"field": "sl", "acmd": 1, "sa": 2}]}
    lab.set_qos(policy.format(3))
    assert "node2: sl is 2, but the SA says 3" in ctl(one, "resolve", "--verify", "node2", status=FAILED)
    assert "equal to the SA's path in every field" in ctl(one, "resolve", "--verify", "--explain", "node2")

    lab.refuse(sa.NO_RESOURCES, attribute="PathRecord")
    assert "node2: not verified" in ctl(one, "resolve", "--verify", "node2", status=FAILED)


def test_constraints_as_people_write_them(make_lab):
    lab = make_lab(topology=Topology().add("a", "4xEDR").add("fast", "4xEDR").add("slow", "4xQDR"), qos=QOS_POLICY,
                   partitions="Default=0x7fff : ALL=full;\nblue=0x0001 : ALL=full;\n")
    a, = start(lab, "a")
    fast, slow = (f"gid:{host.gid}" for host in lab.hosts[1:])

    good, bad = ctl_json(a, "resolve", fast, slow, "--rate", ">=100", status=FAILED)["answers"]
    assert good["path"]["rate_gbps"] == 100 and bad["failure"]["code"] == "no_path"
    assert "rate above 80 Gb/s" in bad["failure"]["problem"]
    for flag, value, member, expected in (("--rate", "<=10", "rate_gbps", 10), ("--rate", "best", "rate_gbps", 100),
                                          ("--mtu", "1024", "mtu", 1024), ("--mtu", ">1024", "mtu", 2048),
                                          ("--pkey", "0x8001", "pkey", "0x8001"),
                                          ("--service-id", hex(QOS_SERVICE), "sl", 3)):
        assert path_of(a, fast, "--verify", flag, value)[member] == expected
        assert [path[member] for path in ctl_json(a, "paths", fast, flag, value)["paths"]] == [expected]

    heading, *rows = (line.split() for line in ctl(a, "paths", fast, slow).splitlines())
    assert heading[-4:] == ["SL", "MTU", "RATE", "IPD"]
    assert sorted(row[-5:] for row in rows) == [["0", "2048", "100", "Gb/s", "0"], ["0", "2048", "40", "Gb/s", "2"]]
    assert [path["dgid"] for path in ctl_json(a, "paths", fast, slow, "--rate", ">=100")["paths"]] == [fast[4:]]
    assert "no such path" in ctl(a, "paths", slow, "--rate", ">=100", status=FAILED)
    lab.refuse("unsupported", attribute="MultiPathRecord")
    assert "Independence was not checked" in ctl(a, "paths", fast, slow, "--independent")
