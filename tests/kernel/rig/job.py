"""Programs that use librdmacm, and what they get."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import parts
from .guest import LIMIT, Process

if TYPE_CHECKING:
    from .host import Host

PORT = 7000
NO_PATH = "route: no path"
# The kernel reports the SA's refusal as EINVAL, and a daemon's as EIO (ib_nl_process_good_resolve_rsp in sa_query.c).
_REFUSALS = ("route: EINVAL", "route: EIO")


@dataclass(frozen=True)
class Route:
    """The path in an rdma_cm_id. MTU, rate and lifetime are codes."""

    sgid: str
    dgid: str
    slid: int
    dlid: int
    pkey: int
    sl: int
    mtu: int
    rate: int
    lifetime: int
    tclass: int
    hop_limit: int
    reversible: int


@dataclass(frozen=True)
class Outcome:
    """`error` is the step that failed and why, or empty. `seconds` is the resolution's time on the guest's clock."""

    error: str
    path: Route | None
    seconds: float = field(compare=False)

    @property
    def route(self) -> Route:
        """The path of an attempt that must have succeeded."""
        assert self.path and not self.error, self
        return self.path


class Job:
    """One process, which librdmacm connects to a daemon at most once. SIGALRM ends it after `limit` seconds."""

    def __init__(self, host: "Host", limit: int = 10 * LIMIT, timeout_ms: int = 5000) -> None:
        # Once a daemon answers on the socket, rdma_getaddrinfo puts an AF_IB address first, and most programs fail.
        function = "getaddrinfo" if host.options.get("librdmacm") == "socket" else "rdma_getaddrinfo"
        self.process: Process = host.spawn(parts.program("job", "-lrdmacm", "-libverbs"), timeout_ms, function,
                                           limit=limit)
        self._answers = 0

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()

    def send(self, verb: str, address: str, *, port: int = PORT, source: str = "-", pkey: int = 0,
             tos: int = 0) -> None:
        """Does not wait. programs/job.c explains the verbs. With a `pkey`, addresses are GIDs."""
        self.process.write(f"{verb} {address} {port} {source} {pkey} {tos}\n")

    def receive(self) -> Outcome:
        lines = self.process.wait_for_output(lambda: self.process.stdout.split("\n")[self._answers:-1], "answering")
        self._answers += 1
        answer = json.loads(lines[0])
        error = NO_PATH if answer["error"] in _REFUSALS else answer["error"]
        return Outcome(error, Route(**answer["path"]) if "path" in answer else None, answer["seconds"])

    def route(self, address: str, **request: Any) -> Outcome:
        """rdma_resolve_addr and rdma_resolve_route."""
        self.send("route", address, **request)
        return self.receive()

    def connect(self, listener: "Host", address: str | None = None, *, verb: str = "connect", port: int = PORT,
                pkey: int = 0, **request: Any) -> Outcome:
        """An RC connection to a new program on `listener`, and a message each way."""
        address = address or listener.ipv4
        with Job(listener, LIMIT) as server:
            server.send("listen", address, port=port, pkey=pkey)
            listening = server.receive()
            assert not listening.error, listening
            self.send(verb, address, port=port, pkey=pkey, **request)
            return self.receive()
