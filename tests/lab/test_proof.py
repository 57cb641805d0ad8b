"""observe_only, against OpenSM."""

import libacmd
from acmctl import ctl, ctl_json, metric
from resolving import start


def observed(host):
    return [metric(host, "observed_total", result=result) for result in ("miss", "same", "different")]


def test_observe_only_gives_the_sas_path_each_time_and_counts_what_the_cache_would_have_done(lab):
    one, = start(lab, "node1", options={"observe_only": "yes"})
    two = lab.hosts[1]
    client = libacmd.Client(one)

    def lid_of_two(**query):
        return client.resolve(f"gid:{two.gid}", **query).paths[0].dlid

    for service in range(1, 5):
        assert lid_of_two(service_id=service) == two.lid
    assert (lab.stats().sa("PathRecord"), observed(one)) == (4, [1, 3, 0])

    # A probe would have found the move out, and the SA would have been asked.
    lab.move_lid(two)
    lab.reset_stats()
    assert lid_of_two(service_id=1) == two.lid
    assert (lab.stats().sa("PathRecord"), observed(one)) == (1, [2, 3, 0])
    assert ctl_json(one, "status")["observe_only"]

    one.write_config({"observe_only": "no"})
    assert "observe_only" in ctl(one, "reload")
    lab.reset_stats()
    assert lid_of_two() == two.lid
    assert lab.stats().sa("PathRecord") == 0
    client.close()


def test_observe_only_counts_a_path_that_the_cache_would_have_had_wrong(make_lab):
    lab = make_lab(qos="qos-ulps\ndefault : 5\nend-qos-ulps\n")
    one, = start(lab, "node1", options={"observe_only": "yes"})
    client = libacmd.Client(one)
    destination = f"gid:{lab.hosts[1].gid}"
    assert client.resolve(destination).paths[0].sl == 5
    lab.set_qos("qos-ulps\ndefault : 3\nend-qos-ulps\n")
    assert client.resolve(destination).paths[0].sl == 3
    one.daemon.wait_for_log("has kept back a wrong path")
    assert observed(one) == [1, 0, 1]
    assert "1 would have differed" in ctl(one, "status")
    client.close()
