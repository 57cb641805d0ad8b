"""What the tests of limits share: programs under a cap on memory and processor time, and several users."""

import contextlib
import os
import resource
from collections.abc import Callable, Iterator

import pytest
from daemon_tools import start_through
from harness import Host, acm
from harness.host import Options

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to connect as several users")


def cap(megabytes: int = 128) -> list[str]:
    """Goes before a command. Each thread would reserve 64 MiB for malloc, and the stack limit for its stack."""
    return ["env", "MALLOC_ARENA_MAX=1", "prlimit", f"--as={megabytes << 20}", f"--stack={8 << 20}", "--cpu=60"]


def start_capped(host: Host, *limits: str, options: Options | None = None) -> Host:
    """`limits` are more flags for prlimit."""
    host.write_config(options)
    start_through(host, *cap(), *limits)
    return host


@pytest.fixture
def connect() -> Iterator[Callable[..., list[acm.Client]]]:
    """Opens connections, as another user if asked, and closes them after the test."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with contextlib.ExitStack() as stack:

        def connect(host: Host, count: int = 1, uid: int = os.geteuid()) -> list[acm.Client]:
            before = os.geteuid()
            os.seteuid(uid)
            try:
                return [stack.enter_context(host.client()) for _ in range(count)]
            finally:
                os.seteuid(before)

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
