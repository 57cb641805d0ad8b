"""A guest with an InfiniBand subnet: hosts node0, node1 and so on, with IPoIB, under OpenSM."""

import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from .guest import Guest
from .host import Host
from .manager import SubnetManager
from .parts import BUSYBOX, INFINIBAND_MODULES

KERNEL = os.environ.get("ACMD_KERNEL", "6.1")
PARTITIONS = "".join(f"{name},ipoib,rate=7:ALL=full;\n" for name in ("Default=0x7fff", "one=0x0001", "two=0x0002"))

T = TypeVar("T")


def _agreed(with_acmd: T, without: T) -> T:
    assert with_acmd == without, f"\nwith acmd: {with_acmd}\nno daemon: {without}"
    return with_acmd


class Fabric:
    """`adapters` has a count for each host, 24 in all at most. `phantoms` are more ports, with no host behind.

    `need_grh` has the numbers of the adapters that are to be like virtual functions. With `shared`, all hosts see
    all adapters, so that a daemon on node0 can answer the kernel for each of them.
    """

    def __init__(self, adapters: Sequence[int] = (1, 1, 1), *, partitions: str = PARTITIONS, qos: str | None = None,
                 lmc: int = 0, phantoms: int = 0, need_grh: Sequence[int] = (), kernel: str = KERNEL,
                 shared: bool = False) -> None:
        with contextlib.ExitStack() as stack:
            self.guest = stack.enter_context(Guest(kernel, shared))
            self.guest.load(INFINIBAND_MODULES)
            names = [f"node{number}" for number in range(len(adapters))] + ["sm0", "sm1"]
            bounds = [0, *itertools.accumulate([*adapters, 1, 1])]
            self._all_hosts = [Host(self.guest, name, number, range(bounds[number], bounds[number + 1]))
                               for number, name in enumerate(names)]
            self.hosts = self._all_hosts[:-2]
            self.sm = SubnetManager(self._all_hosts[-2:], partitions, qos, lmc)
            self._parameters = f"adapters={bounds[-1]} phantoms={phantoms} need_grh={sum(1 << n for n in need_grh)}"
            self.load_driver()
            self._kept = len(self.guest.processes)
            self._console_seen = 0
            stack.pop_all()

    def __enter__(self) -> "Fabric":
        return self

    def __exit__(self, *_: object) -> None:
        self.guest.close()

    def load_driver(self) -> None:
        """Also starts OpenSM and IPoIB."""
        self.guest.sh(f"{BUSYBOX} insmod {shlex.quote(str(self.guest.kernel.kport))} {self._parameters}")
        for host in reversed(self._all_hosts):  # node0's names are free once the others have left.
            for adapter in host.adapters:
                adapter.adopt()
        self.sm.start()
        adapters = [adapter for host in self.hosts for adapter in host.adapters]
        for adapter in adapters:
            adapter.start_ipoib()
        for adapter in adapters:
            adapter.wait_for_carrier()

    def unload_driver(self) -> None:
        """Also ends OpenSM, but last: without it, IPoIB takes 40 s to leave its groups."""
        self.guest.run(BUSYBOX, "rmmod", "kport")
        self.sm.kill()

    def forget_neighbours(self) -> None:
        for host in self.hosts:
            host.ip("neighbour flush all")

    def both_ways(self, scenario: Callable[[], T], *hosts: Host, options: Mapping[str, object] | None = None) -> T:
        """Runs it with no daemon, and then with acmd on `hosts` or on node0. It must return the same."""
        assert not any(host.daemon for host in self.hosts)
        self.forget_neighbours()
        without = scenario()
        for host in hosts or self.hosts[:1]:
            host.start_acmd(options)
        self.forget_neighbours()
        with_acmd = scenario()
        return _agreed(with_acmd, without)

    def then_without(self, scenario: Callable[[], T]) -> T:
        """Runs it with the daemons that are running, stops them, and runs it again. It must return the same."""
        assert any(host.daemon for host in self.hosts)
        with_acmd = scenario()
        for host in self.hosts:
            if host.daemon:
                host.stop_acmd()
        return _agreed(with_acmd, scenario())

    @contextlib.contextmanager
    def steady_clock(self) -> Iterator[None]:
        """Meanwhile the guest never idles, so its clock counts only instructions, and load adds nothing."""
        spinner = self.guest.spawn("chrt", "--idle", "0", BUSYBOX, "sh", "-c", "while :; do :; done")
        try:
            yield
        finally:
            spinner.kill()

    def pass_time(self, seconds: float) -> None:
        """On the guest's clock, for a lease to end."""
        self.guest.run(BUSYBOX, "sleep", seconds, limit=0)

    def logs(self) -> str:
        logged = [daemon for host in self.hosts for daemon in host.daemons]
        sm_log = self.sm.process.log() if self.sm.process else "not running"
        return "\n".join([*(f"--- {process.name} ---\n{process.log()[-6000:]}" for process in logged),
                          *(f"--- systemd ---\n{host.systemd.log()}" for host in self.hosts if host.systemd),
                          "--- OpenSM ---", *re.findall(".*(?:ERR|SUBNET UP|not running).*", sm_log)[-20:],
                          f"--- the kernel ---\n{self.guest.console()[self._console_seen:][-4000:]}"])

    def reset(self) -> list[str]:
        """Ends what a test has started, and empties the hosts' folders. Says what crashed or did not stop."""
        if self.sm.process:
            self.sm.thaw()
        problems = []
        for host in self.hosts:
            for daemon in host.daemons:
                running = daemon.running()
                status = daemon.stop()
                if (status != 0) if running else (status < 0 and not daemon.killed):
                    problems.append(f"{daemon.name} ended with {status}:\n{daemon.log()[-6000:]}")
            host.daemon, host.daemons = None, []
        for process in self.guest.processes[self._kept:]:
            if process.running() and process is not self.sm.process:
                process.kill()
        for host in self.hosts:
            host.clear()
        for host in (self.sm.host, self.sm.standby):
            if host.systemd:  # A publisher's, whose end is that of an OpenSM beside it.
                if host is self.sm.host and self.sm.process:
                    self.sm.kill()
                host.clear()
        if not self.sm.process:
            self.sm.start()
        console = self.guest.console()
        news, self._console_seen = console[self._console_seen:], len(console)
        return problems + ([news] if re.search("BUG:|WARNING:|Oops|CQ overrun", news) else [])
