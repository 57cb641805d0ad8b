"""A job whose hosts all ask through the kernel, which is how librdmacm reaches a daemon by default."""

import contextlib
import fcntl
import time
from collections.abc import Sequence

from measure import AS_IF_KERNEL
from harness import BUILD, Host, Port
from harness.process import STOCK_IBACM


def start_for_kernel(hosts: Sequence[Host], options: dict[str, object] | None) -> None:
    """acmd with these options, or stock with none."""
    for host in hosts:
        if host.daemon:
            host.daemon.kill()
    for host in hosts:
        if options is None:
            host.write_config(addresses=f"{host} {host.port.device} 1 default\n")
            host.daemon = host.spawn(STOCK_IBACM, "-P", env=AS_IF_KERNEL)
            host.daemon.wait_for(host.listening, "listening")
        else:
            host.start_acmd(options, joined=False, env=AS_IF_KERNEL)


def ask_together(hosts: Sequence[Host], ports: Sequence[Port], under_way: int,
                 meanwhile: contextlib.AbstractContextManager[None] = contextlib.nullcontext(),
                 may_refuse: bool = False) -> float:
    """Each host asks for each port. All are released just after `meanwhile` is entered. Gives the seconds.

    A refusal that is allowed counts as an answer, though the kernel would go on to ask the SA itself.
    """
    locks = [host.lab.folder / f"start-{host}" for host in hosts]
    with contextlib.ExitStack() as held, contextlib.ExitStack() as running:
        for lock in locks:
            fcntl.flock(held.enter_context(lock.open("w")), fcntl.LOCK_EX)
        askers = [host.spawn(BUILD / "bin/bench_kernel", "job", under_way, lock, host.port.device, host.port.gid,
                             *(port.gid for port in ports))
                  for host, lock in zip(hosts, locks)]
        for asker in askers:
            asker.wait_for_log("ready")
        running.enter_context(meanwhile)  # First, since the askers starve this process until they are nearly done.
        start = time.monotonic()
        held.close()
        time.sleep(1)  # Looking at their logs would take the daemons' processor.
        ends = [asker.wait_for_log(r"done at (\S+), (\d+) refused\n") for asker in askers]
    for asker in askers:
        asker.kill()
    assert may_refuse or not any(int(end[2]) for end in ends), "a request was refused"
    return max(float(end[1]) for end in ends) - start
