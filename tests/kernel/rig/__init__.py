"""The real kernel's InfiniBand stack in an emulated guest. tests/kernel/README.md says how to write tests with it."""

from .adapter import EVIDENCE_SECONDS, Adapter, Counters, port_guid
from .fabric import Fabric
from .guest import Guest, Process, wait_until
from .host import Host
from .job import Job, Outcome, Route
from .parts import Unavailable
from .systemd import Systemd

__all__ = ["EVIDENCE_SECONDS", "Adapter", "Counters", "Fabric", "Guest", "Host", "Job", "Outcome", "Process", "Route",
           "Systemd", "Unavailable", "port_guid", "wait_until"]
