"""Debian's Open MPI over libfabric's verbs provider."""

from collections.abc import Sequence

from . import parts
from .guest import Process
from .host import Host

_SHELL = "/dev/rig/rsh"
_MPI = {"pml": "cm", "mtl": "ofi", "mtl_ofi_provider_include": "verbs;ofi_rxm", "btl": "self", "osc": "pt2pt",
        "coll": "basic,libnbc,self", "oob_tcp_if_include": "ib0", "plm_rsh_agent": _SHELL,
        "plm_rsh_no_tree_spawn": 1, "mpi_yield_when_idle": 1}
# Small queues, for the guest's memory.
_ENVIRONMENT = {"FI_PROVIDER": "verbs,ofi_rxm", "FI_VERBS_IFACE": "ib0", "FI_OFI_RXM_BUFFER_SIZE": 1024,
                "FI_OFI_RXM_MSG_RX_SIZE": 16, "FI_OFI_RXM_MSG_TX_SIZE": 16, "FI_OFI_RXM_RX_SIZE": 256,
                "FI_OFI_RXM_TX_SIZE": 256, "FI_UNIVERSE_SIZE": 16, "FI_MR_CACHE_MAX_COUNT": 0,
                "HWLOC_PLUGINS_PATH": "/none", "TMPDIR": "/run", "HOME": "/run", "PMIX_MCA_gds": "hash"}


def start_all_to_all(hosts: Sequence[Host], ranks_each: int, *words: str) -> Process:
    """The first host runs mpirun, whose remote shell enters the others' namespaces. It is outside any systemd's."""
    cases = "".join(f"{host.ipv4}) pid={host.pid};;" for host in hosts)
    hosts[0].write(_SHELL, f'#!/bin/sh\ncase $1 in {cases} esac\nshift\nexec nsenter -t $pid -m -u -n sh -c "$*"\n')
    hosts[0].run("chmod", "+x", _SHELL)
    return hosts[0].guest.spawn(
        "env", *(f"{name}={value}" for name, value in _ENVIRONMENT.items()), "mpirun.openmpi", "--allow-run-as-root",
        "--bind-to", "none", "--host", ",".join(f"{host.ipv4}:{ranks_each}" for host in hosts),
        *(word for name, value in _MPI.items() for word in ("--mca", name, value)),
        parts.program("all_to_all", *parts.mpi_flags()), *words, beside=hosts[0].pid)


def wait_for_success(job: Process, ranks: int) -> None:
    assert (job.wait(), job.stdout) == (0, f"{ranks} ranks, 0 wrong\n"), job.log()


def run_all_to_all(hosts: Sequence[Host], ranks_each: int) -> None:
    wait_for_success(start_all_to_all(hosts, ranks_each), len(hosts) * ranks_each)
