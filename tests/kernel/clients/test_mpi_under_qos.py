"""QoS is on, with no rule. Each rank of each job listens on a new port, which is a new service ID."""

from harness.qos import qos_policy
from rig.mpi import run_all_to_all

FABRIC = {"adapters": (1,), "qos": qos_policy()}


def test_a_job_costs_no_more_and_nothing_once_the_daemon_is_told_that_no_rule_names_a_service(fabric, requests_of):
    host = fabric.hosts[0]

    def cost():
        return requests_of(host.adapter, lambda: run_all_to_all([host], 3))

    without = cost()
    host.start_acmd()
    assert cost() <= without
    host.stop_acmd()
    host.start_acmd({"qos_service_ids": "none"})
    assert [cost(), cost()] == [1, 0]
