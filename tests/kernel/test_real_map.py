"""The map on a real kernel: one unit on the SM's host, and no option on the others."""

from rig.publisher import Publisher

FABRIC = {"phantoms": 60}


def test_rdma_cm_connects_from_a_map_that_it_has_found_and_fetched_over_ipoib(fabric):
    one, two = fabric.hosts[:2]
    expected = one.connect(two).route
    publisher = Publisher(fabric.sm.host)
    fabric.sm.restart()
    publisher.start()
    publisher.wait_whole()
    assert publisher.status().count("whole") == 3, "the tenants need the SM's key"
    one.start_acmd()
    fabric.pass_time(3)

    route, sent = one.adapter.counting(lambda: one.connect(two).route)
    assert route == expected
    assert sent.path_requests == one.audits(), "not even for the path to the publisher"
    assert one.acmctl("status")["fabric_map"][0]["location"] == f"http://{publisher.host.ipv4}:9126"
    assert "0 of 60 paths differ" in publisher.host.run("acmd-map", "check", "--samples=20").stdout
    publisher.systemd.systemctl("stop", "acmd-map")
    assert publisher.systemd.show("Result", "acmd-map") == "success"
