"""The metrics, their HTTP listener, and the alert rules."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from acmctl import FAILED, ctl, ctl_json, metric
from harness import peer, wait_until
from resolving import by_gid, resolve_all, start

ROOT = Path(__file__).parents[2]
RULES = ROOT / "packaging/prometheus"

# Runs on a host. Each request has a connection of its own to that host's listener, beside one that stalls.
HTTP_CLIENT = """
import json, socket, sys
stalled = socket.create_connection(("127.0.0.1", 9125))
stalled.sendall(b"GET /met")
def ask(request):
    with socket.create_connection(("127.0.0.1", 9125)) as connection:
        connection.sendall(request.encode())
        try:
            return connection.makefile("rb").read().decode()
        except ConnectionResetError:
            return ""
json.dump([ask(request) for request in json.load(sys.stdin)], sys.stdout)
"""


def promtool(*words, **run):
    result = subprocess.run(["promtool", *words], capture_output=True, text=True, check=False, **run)
    assert result.returncode == 0, result.stdout + result.stderr


def series(page):
    return {line.rpartition(" ")[0] for line in page.splitlines() if not line.startswith("#")}


def listeners(host):
    return [line.split()[3] for line in host.run("ss", "-Hltn").stdout.splitlines()]


def test_the_alert_rules_pass_their_tests():
    promtool("test", "rules", "acmd-alerts.test.yml", cwd=RULES)


def test_the_page_is_valid_documented_and_grows_no_series_with_traffic(lab):
    one, = start(lab, "node1")
    idle = ctl(one, "metrics")
    resolve_all(one, [by_gid(host) for host in lab.hosts] + [by_gid("fe80::99")])
    page = ctl(one, "metrics")
    promtool("check", "metrics", input=page)
    assert series(page) == series(idle)
    assert len(ctl_json(one, "metrics")["samples"]) == len(series(page))

    def named_in(path):
        return set(re.findall(r"\bacmd_\w+", path.read_text()))

    assert named_in(ROOT / "docs/metrics.md") == set(re.findall(r"^# TYPE (\w+)", page, re.MULTILINE))
    assert named_in(RULES / "acmd-alerts.yml") <= {name.partition("{")[0] for name in series(page)}
    codes = set(re.findall(r'acmd_failures_total{reason="(\w+)"}', page))
    assert codes and codes <= set(re.findall(r"`(\w+)`", (ROOT / "docs/operating.md").read_text()))


def test_the_counters_tell_what_happened(lab):
    one, = start(lab, "node1", options={"timeout": 1, "retries": 0})
    two, three = (f"gid:{host.gid}" for host in lab.hosts[1:3])
    requests = metric(one, "sa_requests_total")
    for _ in range(3):
        ctl(one, "resolve", two)
    ctl(one, "resolve", "gid:fe80::99", status=FAILED)
    assert [metric(one, "answers_total", outcome=outcome) for outcome in ("hit", "miss", "failure")] == [2, 1, 1]
    assert metric(one, "failures_total", reason="no_path") == metric(one, "cached_paths", port="mlx5_0/1") == 1
    assert metric(one, "sa_requests_total") - requests == lab.stats().sa() == metric(one, "wait_seconds_count") == 2
    assert metric(one, "sa_latency_seconds_bucket", le="+Inf") == metric(one, "sa_answers_total")

    lab.inject("node2", peer.group(), b"\xff" * 256)
    wait_until(lambda: metric(one, "dropped_total", reason="peer_malformed") == 1, "the drop to be counted")

    lab.drop("from-sa")
    lab.raise_event("reregister", one)
    one.daemon.wait_for_log("paths will be confirmed")
    assert [answer["outcome"] for answer in ctl_json(one, "resolve", two, three, status=FAILED)["answers"]] == [
        "stale", "failure"]
    wait_until(lambda: metric(one, "sa_silent") == 1, "the SA to count as silent")
    assert metric(one, "answers_total", outcome="stale") == metric(one, "problems", severity="error") == 1
    assert metric(one, "sa_timeouts_total") >= 1


def test_the_listener_is_off_by_default_and_on_loopback_unless_told(lab):
    one, two, three = lab.hosts[:3]
    one.start_acmd()
    two.start_acmd({"metrics_listen": 9125})
    three.start_acmd({"metrics_listen": f"{three.ipv4}:9125"})
    assert [listeners(host) for host in (one, two, three)] == [[], ["127.0.0.1:9125"], [f"{three.ipv4}:9125"]]

    requests = ["GET /metrics HTTP/1.1\r\nHost: node2\r\n\r\n", "HEAD /metrics HTTP/1.0\n\n", "GET / HTTP/1.0\r\n\r\n",
                "POST /metrics HTTP/1.0\r\n\r\n", "hello\r\n\r\n", "GET /" + "x" * 9000]
    *responses, nonsense, endless = json.loads(
        two.run(sys.executable, "-c", HTTP_CLIENT, input=json.dumps(requests)).stdout)
    assert [response.split()[1] for response in responses] == ["200", "200", "404", "405"]
    head, _, page = responses[0].partition("\r\n\r\n")
    assert f"Content-Length: {len(page)}" in head.splitlines() and series(page) == series(ctl(two, "metrics"))
    assert responses[1].endswith("\r\n\r\n")
    # Whether a refusal comes before the close is up to the library's version.
    assert all(response == "" or response.split()[1].startswith("4") for response in (nonsense, endless))
    wait_until(lambda: metric(two, "dropped_total", reason="http_malformed") == 3, "those two, and the one cut off")


def test_what_reads_the_scrapers_requests_is_confined_and_outlives_no_daemon(lab):
    one = lab.hosts[0]

    def scrape():
        response, = json.loads(one.run(sys.executable, "-c", HTTP_CLIENT, input='["GET /metrics HTTP/1.0\\n\\n"]').stdout)
        assert "acmd_" in response
        helper, = one.daemon.children("acmd-metrics")
        return helper

    one.start_acmd({"metrics_listen": 9125})
    helper = scrape()
    assert "libmicrohttpd" not in Path(f"/proc/{one.daemon.pid}/maps").read_text()
    status = Path(f"/proc/{helper}/status").read_text()
    assert "Seccomp:\t2" in status and "CapPrm:\t0000000000000000" in status
    os.kill(helper, signal.SIGKILL)
    assert scrape() != helper
    one.daemon.kill()
    one.start_acmd({"metrics_listen": 9125})
    scrape()


def test_a_listener_that_cannot_open_is_reported_and_resolution_goes_on(lab):
    one, = lab.start_acmd("node1", options={"metrics_listen": 9125, "server_port": 9125})
    assert "warning: metrics are not served" in ctl(one, "status")
    ctl(one, "resolve", "node1")
