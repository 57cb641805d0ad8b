"""A running lab, its SA as an oracle, and its faults."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from . import clock, peer, sa
from .control import Control, LabError
from .host import Host, Port
from .observe import Capture, Stats
from .process import BUILD, PATIENCE, Process
from .topology import Topology

# A host, a port, or its name as acmlab takes it: "node1", "node1:mlx5_1", "node1:2".
Target = Host | Port | str


def _flags(options: dict[str, Any]) -> list[str]:
    return [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in options.items() if value is not None and value is not False]


class Lab:
    """Files are given as their text, or by a Path. Every change is complete when its method returns."""

    def __init__(self, hosts: int = 4, *, topology: Topology | str | Path | None = None,
                 partitions: str | Path | None = None, qos: str | Path | None = None, lmc: int = 0,
                 sm: bool = True, sm_host: str | None = None) -> None:
        self.env = {**os.environ, "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}:/usr/sbin:/sbin"}
        self.processes: list[Process] = []
        self.sm_running = sm
        self.closed = False
        with tempfile.TemporaryDirectory() as scratch:
            files = {"topology": topology, "partitions": partitions, "qos": qos}
            for name, content in files.items():
                if content is not None and not isinstance(content, Path):
                    path = files[name] = Path(scratch, name)
                    path.write_text(str(content))
            flags = _flags({"hosts": None if topology else hosts, "lmc": lmc, "no_sm": not sm,
                            "sm_host": sm_host, **files})
            # It ends when its input closes, so also when this process is killed. It stands for the fabric, so its
            # own session gives it a share of the processors beside that of all hosts.
            self._popen = subprocess.Popen(
                [str(BUILD / "bin/acmlab"), "run", *flags, "--", "sh", "-c", 'echo "$ACMLAB_DIR"; exec cat'],
                env=clock.environment(self.env), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                text=True, start_new_session=True)
            assert self._popen.stdout
            folder = self._popen.stdout.readline().strip()
        if not folder:
            raise LabError(self._popen.communicate()[1].strip())
        self.folder = Path(folder)
        self.hub_pid = int(Path(f"/proc/{self._popen.pid}/task/{self._popen.pid}/children").read_text())
        self.folder.chmod(0o711)  # For programs that run as other users.
        self.env["ACMLAB_DIR"] = folder
        self._hosts = {entry["name"]: Host(self, entry["name"], entry["ipv4"], entry["ipv6"])
                       for entry in json.loads(self.command("hosts", "--json"))}
        self.hosts = list(self._hosts.values())

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def host(self, name: str) -> Host:
        return self._hosts[name]

    def ports(self) -> dict[str, list[Port]]:
        """Every host's ports, in one call."""
        return {entry["name"]: [Port.from_json(port) for port in entry["ports"]]
                for entry in json.loads(self.command("hosts", "--json"))}

    def command(self, *words: object) -> str:
        """Any acmlab command but run and exec."""
        with Control(self.folder) as control:
            control.send(*words)
            return control.receive()

    def start_acmd(self, *names: str, **arguments: Any) -> list[Host]:
        """Starts acmd on these hosts, or on all. Takes what Host.start_acmd takes."""
        hosts = [self.host(name) for name in names] or self.hosts
        for host in hosts:
            host.start_acmd(**arguments)
        return hosts

    def problems(self) -> list[str]:
        """Stops each acmd, and says which crashed, did not stop cleanly, or broke the adapter's rules."""
        found = []
        daemons = [process for process in self.processes if process.name.startswith("acmd ")]
        stopping = [daemon for daemon in daemons if daemon.running()]
        self.heal()
        for daemon in stopping:
            daemon.signal(signal.SIGTERM)
            daemon.signal(signal.SIGCONT)
        for daemon in daemons:
            try:
                status = daemon.wait()
            except subprocess.TimeoutExpired:
                found.append(f"{daemon.name} did not stop")
                continue
            # One that was still starting has no handler yet.
            expected = daemon.killed or status in (0, -signal.SIGTERM) or (status > 0 and daemon not in stopping)
            if not expected or "Sanitizer" in daemon.log():
                found.append(f"{daemon.name} ended with {status}")
        return found + [f"{v.program} on {v.host}: {v.detail}" for v in self.stats().violations
                        if v.program == "acmd"]

    def logs(self) -> str:
        return "\n".join(f"--- {process.name} ---\n{process.log()[-8000:]}" for process in self.processes)

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        for process in self.processes:
            process.kill()
            assert process.popen.stdin
            process.popen.stdin.close()
            if self._popen.poll() is None:
                process.freeze_log()
        _, complaint = self._popen.communicate(timeout=PATIENCE)
        if self._popen.returncode != 0:
            raise LabError(f"the lab ended with {self._popen.returncode}: {complaint}")

    # Looking

    def stats(self) -> Stats:
        return Stats(json.loads(self.command("stats", "--json")))

    def reset_stats(self) -> Stats:
        """Returns them as they were."""
        return Stats(json.loads(self.command("stats", "--json", "--reset")))

    def capture(self) -> Capture:
        return Capture(Control(self.folder))

    def inject(self, sender: Target, to: Target, data: peer.Message | bytes, *, pkey: int = 0xFFFF,
               **fields: Any) -> None:
        """Sends a datagram to an MGID, or to each queue pair of a port, past faults and counters.

        `fields` are qpn, qkey, source_qpn, sgid, slid and no_grh.
        """
        raw = data.pack() if isinstance(data, peer.Message) else data
        self.command("inject", sender, to, raw.hex(), *_flags({"pkey": hex(pkey), **fields}))

    # The SA's own answers, past faults and counters

    def ask_sa(self, source: Target, mad: sa.Mad | bytes) -> sa.Mad:
        raw = mad.pack() if isinstance(mad, sa.Mad) else mad
        return sa.Mad.unpack(bytes.fromhex(self.command("sa", source, raw.hex())))

    def sa_path(self, source: Host | Port, dest: Host | Port | str | int, **fields: Any) -> sa.Path | None:
        """The path to a host, port, GID or LID, or None. `fields` of sa.Path add to or replace the usual."""
        far = {"dlid" if isinstance(dest, int) else "dgid": dest if isinstance(dest, int | str) else dest.gid}
        question = sa.Path(sgid=source.gid, reversible=1, numb_path=1, pkey=0xFFFF).replace(**{**far, **fields})
        answer = self.ask_sa(source, sa.Mad.of(sa.GET, question))
        return answer.record(sa.Path) if answer.status == 0 else None

    def sa_table(self, source: Target, question: sa.R) -> list[sa.R]:
        """Asks with the SA's key, so that member records come one for each port."""
        answer = self.ask_sa(source, sa.Mad.of(sa.GET_TABLE, question, sm_key=1))
        if answer.status != 0:
            raise LabError(f"the SA refused the table with {answer.status:#x}")
        return answer.table(type(question))

    def sa_members(self, mgid: str | None = None) -> list[sa.Member]:
        source = next(host for host in self.hosts if host.port.state == "active")
        return self.sa_table(source, sa.Member(mgid=mgid))

    # Changing the fabric

    def _change(self, *words: object) -> None:
        """On the tests' clock, the daemons have also dealt with its events when it returns."""
        self.command(*words)
        clock.wait_idle()

    def unplug(self, *targets: Target) -> None:
        self._change("unplug", *targets)

    def replug(self, *targets: Target) -> None:
        self._change("replug", *targets)

    def sm(self, action: str, *, keep: bool = False) -> None:
        """start, stop, restart or failover. With `keep` the SM saves and restores the SA's state."""
        self._change("sm", action, *_flags({"keep": keep}))
        self.sm_running = action != "stop"

    def move_lid(self, *targets: Target, to: int | None = None) -> None:
        """Only these ports see an event."""
        self._change("move-lid", *targets, *_flags({"to": to}))

    def set_partitions(self, text: str) -> None:
        self._change("partitions", "--", text + "\n")

    def set_qos(self, text: str | None) -> None:
        self._change("qos", "--", *([] if text is None else [text + "\n"]))

    def set_prefix(self, prefix: str) -> None:
        self._change("prefix", prefix)

    def device(self, action: str, target: Target) -> None:
        """add, remove, fail, hang or resume."""
        self._change("device", action, target)

    def make_ethernet(self, *targets: Target) -> None:
        self._change("ethernet", *targets)

    def require_grh(self, *targets: Target) -> None:
        self.command("require-grh", *targets)

    def set_phantoms(self, gids: dict[int, str]) -> None:
        """Ports that answer probes and that the SM does not know, by LID."""
        self.command("phantoms", "--", "".join(f"{lid} {gid}\n" for lid, gid in gids.items()) + "\n")

    def raise_event(self, event: str, *targets: Target) -> None:
        self._change("event", event, *targets)

    # Disturbing traffic: sa, to-sa, from-sa, peer, probe, probe-reply or all.
    # `rule` is percent, seed, count, host, attribute ("PathRecord") and method ("GetTable").

    def drop(self, traffic: str, **rule: Any) -> None:
        self.command("drop", traffic, *_flags(rule))

    def duplicate(self, traffic: str, **rule: Any) -> None:
        self.command("duplicate", traffic, *_flags(rule))

    def delay(self, traffic: str, milliseconds: int, **rule: Any) -> None:
        self.command("delay", traffic, milliseconds, *_flags(rule))

    def refuse(self, status: int | str, **rule: Any) -> None:
        """Answers in the SA's place with "busy", "unsupported" or a status."""
        self.command("refuse", status, *_flags(rule))

    def cut(self, size: int, **rule: Any) -> None:
        """Keeps only this many bytes of each table's records."""
        self.command("cut", size, *_flags(rule))

    def answer_no_probes(self, *hosts: Host | str) -> None:
        """These hosts, or all, until heal(). Their own probes still go out."""
        for host in hosts or [None]:
            self.drop("probe-reply", host=host)

    def heal(self) -> None:
        self.command("heal")
