"""An Open MPI job over libfabric's verbs provider, in which each rank sends to each other."""

import itertools

from rig.mpi import run_all_to_all, start_all_to_all, wait_for_success

FABRIC = {"adapters": (1, 1)}
RANKS_EACH = 2


def test_a_job_costs_a_host_a_request_for_each_host_and_not_for_each_rank(fabric, requests_of):
    for one, other in itertools.permutations(fabric.hosts):
        assert one.ping(other.ipv4)  # IPoIB now has its own paths, which are then not counted.

    def cost():
        # Either end of a pair may connect, so only the pairs within the host are sure to be its requests.
        return requests_of(fabric.hosts[0].adapter, lambda: run_all_to_all(fabric.hosts, 3))

    assert cost() > len(fabric.hosts)
    for host in fabric.hosts:
        host.start_acmd()
    assert cost() <= len(fabric.hosts)


def test_a_job_outlives_its_daemons(fabric):
    daemons = [host.start_acmd() for host in fabric.hosts]
    job = start_all_to_all(fabric.hosts, RANKS_EACH, "/run/go")
    job.wait_for_log("^waiting$", 2 * RANKS_EACH)
    for daemon in daemons:
        daemon.kill()
    for host in fabric.hosts:
        host.write("/run/go", "")
    wait_for_success(job, 2 * RANKS_EACH)
