"""Each query of the Grafana dashboard, on a real Prometheus that scrapes two of the lab's hosts."""

import json
import math
import sys
from pathlib import Path

import libacmd
from harness import wait_until
from harness.fabric_map import FabricMap
from resolving import start

DASHBOARD = json.loads((Path(__file__).parents[2] / "packaging/grafana/acmd-dashboard.json").read_text())
VARIABLES = {"$instance": ".*", "$__rate_interval": "10m", "$__range": "10m"}

# Runs on the host that has Prometheus, and prints null until that is ready.
QUERY = """
import http.client, json, sys, urllib.parse
def ask(query):
    connection = http.client.HTTPConnection("127.0.0.1", 9090)
    connection.request("GET", "/api/v1/query?" + urllib.parse.urlencode({"query": query, "time": sys.argv[1]}))
    response = connection.getresponse()
    if response.status == 503:
        raise ConnectionError
    return json.load(response)
try:
    json.dump([ask(query) for query in json.load(sys.stdin)], sys.stdout)
except ConnectionError:
    print("null")
"""


def ask(host, *queries, at=""):
    """For each query, its values."""
    replies = json.loads(host.run(sys.executable, "-c", QUERY, at, input=json.dumps(queries)).stdout) or []
    assert all(reply["status"] == "success" for reply in replies), replies
    return [[float(sample["value"][1]) for sample in reply["data"]["result"]] for reply in replies]


def filled_in(query):
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    return query


def test_every_panel_shows_what_happened(make_lab, tmp_path):
    lab = make_lab(sm_host="node4")
    publisher = lab.host("node4")
    FabricMap(publisher).serve()
    one, two = start(lab, "node1", "node2", options={"metrics_listen": "0.0.0.0:9125", "fabric_map": "/no/map"})
    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [
        {"job_name": "acmd", "static_configs": [{"targets": [f"{host.ipv4}:9125" for host in (one, two)]}]},
        {"job_name": "acmd-map", "static_configs": [{"targets": [f"{publisher.ipv4}:9126"]}]}]}))
    one.spawn("prometheus", f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data",
              "--web.listen-address=127.0.0.1:9090")
    wait_until(lambda: ask(one, "count(acmd_build_info)", "sum(up)") == [[2], [3]], "the first scrapes")

    for host in (one, two):
        client = libacmd.Client(host)
        statuses = [client.resolve(f"gid:{gid}").status for gid in [lab.hosts[2].gid] * 9 + ["fe80::99"]]
        assert statuses.count(libacmd.OK) == 9
        client.close()

    def scraped():
        """A moment that shows all questions. A later scrape may miss its second, and the host would count as down."""
        (moments,) = ask(one, "min(timestamp(up))")
        return ask(one, "sum(acmd_questions_total)", "sum(up)", at=moments[0]) == [[20], [3]] and moments[0]

    moment = wait_until(scraped, "the questions to be scraped")

    shown = {}
    for panel in DASHBOARD["panels"]:
        queries = [filled_in(target["expr"]) for target in panel["targets"]]
        shown[panel["title"]] = values = ask(one, *queries, at=moment)
        assert values and all(series and all(map(math.isfinite, series)) for series in values), panel["title"]
    assert shown["Hosts up"] == shown["Active ports, by rail"] == [[2]]
    assert shown["Hosts with errors"] == shown["Ports with a silent SA"] == shown["Wrong paths found"] == [[0]]
    assert math.isclose(shown["Hit rate"][0][0], 0.8, rel_tol=0.05)
    assert shown["SA queries saved"][0][0] > 0
    assert shown["Waiting time saved"][0][0] > 0
    assert (shown["Hosts that cannot use the map"], shown["How complete the map is"]) == ([[2]], [[1]])
    assert len(shown["Hosts with most failures"][0]) == 2
