"""OpenSM, on one of two hosts that run nothing else."""

import re
import signal
from collections.abc import Sequence

from .adapter import EVIDENCE_SECONDS, Adapter
from .guest import Process, wait_until
from .host import Host
from .parts import BUSYBOX

FOLDER = "/dev/rig/opensm"  # All hosts see it.
# It ignores traps that come too often, so it must also look by itself. It flushes its log for those who wait.
_OPTIONS = "sweep_interval 2\nforce_log_flush TRUE\n"


class SubnetManager:
    def __init__(self, hosts: Sequence[Host], partitions: str, qos: str | None, lmc: int) -> None:
        self.host, self.standby = hosts
        self.process: Process | None = None
        self._flags = ["--lmc", str(lmc)] + ([] if qos is None else ["--qos", "--qos_policy_file", f"{FOLDER}/qos"])
        self.host.sh(f"mkdir {FOLDER}")
        for name, text in (("options", _OPTIONS), ("quiet", _OPTIONS + "no_clients_rereg TRUE\n"),
                           ("partitions", partitions), ("qos", qos or "")):
            self.host.write(f"{FOLDER}/{name}", text)

    def start(self, *, quietly: bool = False) -> None:
        """Returns when the subnet is up. With `quietly`, no port is told to register again."""
        self.process = self._spawn(self.host, "quiet" if quietly else "options")
        self.process.wait_for_log("SUBNET UP")

    def _spawn(self, host: Host, options: str) -> Process:
        process = host.spawn(
            "env", f"OSM_CACHE_DIR={FOLDER}", "OSM_TMP_DIR=/run", "opensm", "--config", f"{FOLDER}/{options}",
            "--log_file", "stdout", "--Pconfig", f"{FOLDER}/partitions", *self._flags)
        process.name = f"opensm on {host}"
        return process

    def start_standby(self) -> Process:
        """A second OpenSM, which watches the master."""
        self.host.write(f"{FOLDER}/standby", _OPTIONS + "sminfo_polling_timeout 500\npolling_retry_number 2\n")
        process = self._spawn(self.standby, "standby")
        process.wait_for_log("STANDBY")
        return process

    def hand_over_to(self, standby: Process) -> None:
        """Kills the master, and returns when the standby has the subnet up."""
        self.kill()
        self.host, self.standby, self.process = self.standby, self.host, standby
        standby.wait_for_log("SUBNET UP")

    def kill(self) -> None:
        """Its host lives on, and that host's kernel answers requests with status 0x000C."""
        assert self.process
        self.process.kill()
        self.process = None

    def freeze(self) -> None:
        """The SA falls silent."""
        assert self.process
        self.process.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        assert self.process
        self.process.signal(signal.SIGCONT)

    def restart(self) -> None:
        self.kill()
        self.start()

    def fail_over(self) -> None:
        """A new one takes over, at another LID."""
        self.kill()
        self.host, self.standby = self.standby, self.host
        self.start()

    def move_lid(self, adapter: Adapter, lid: int, *, quietly: bool = False) -> None:
        """As an administrator would: by editing guid2lid and restarting."""
        self.kill()
        file = f"{FOLDER}/guid2lid"
        self.host.write(file, re.sub(rf"(?m)^({adapter.guid:#018x}) .*", rf"\1 {lid:#06x} {lid:#06x}",
                                     self.host.read(file)))
        self.start(quietly=quietly)
        assert adapter.lid == lid

    def wait_until_gone(self, adapter: Adapter) -> None:
        """Until the SA has had no path to it for longer than acmd relies on a sign of life."""
        wait_until(lambda: adapter.gid not in self.host.run("saquery", "-p", "--slid", self.host.lid).stdout,
                   f"the SA to forget {adapter.name}")
        self.host.run(BUSYBOX, "sleep", EVIDENCE_SECONDS + 0.2)

    def members(self, mgid: str) -> set[str]:
        """The GIDs of the group's ports."""
        listing = self.host.run("saquery", "--smkey", "1", "MCMR", "--mgid", mgid).stdout
        return set(re.findall(r"PortGid\.+(\S+)", listing))
