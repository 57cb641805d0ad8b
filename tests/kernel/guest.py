"""Debian's kernel under QEMU, with the host's files and no network."""

import fcntl
import platform
import re
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "crc32_generic", "dummy", "tun"]
RDMA_MODULES = ["ib_uverbs", "ib_umad", "rdma_rxe", "rdma_ucm"]
PATIENCE = 300  # Seconds for one command. The guest is emulated, on a machine that may be busy.


class Unavailable(Exception):
    """This machine cannot boot the guest."""


def load_order(folder: Path, names: Iterable[str]) -> list[Path]:
    """The files of these modules and of all that they need, each after those that it needs."""
    files = {path.stem.replace("-", "_"): path for path in folder.rglob("*.ko")}
    order: list[Path] = []

    def add(name: str) -> None:
        path = files[name.replace("-", "_")]
        if path not in order:
            needs = re.search(rb"\0depends=([^\0]*)", path.read_bytes())
            for other in filter(None, needs[1].decode().split(",") if needs else []):
                add(other)
            order.append(path)

    for name in names:
        add(name)
    return order


def fetch_kernel(cache: Path) -> Path:
    """A folder with vmlinuz and the modules that the tests load. It is downloaded once."""
    depends = subprocess.run(["apt-cache", "depends", "linux-image-amd64"], capture_output=True, text=True)
    package = re.search(r"Depends: (linux-image-\S+)", depends.stdout)
    if not package:
        raise Unavailable("apt does not know linux-image-amd64; run apt-get update")
    folder = cache / package[1]
    if all((folder / f"{name}.ko").exists() for name in BOOT_MODULES + RDMA_MODULES):
        return folder

    with tempfile.TemporaryDirectory(dir=cache) as name:
        work = Path(name)
        download = subprocess.run(["apt-get", "download", package[1]], cwd=work, capture_output=True, text=True)
        if download.returncode != 0:
            raise Unavailable(f"cannot download {package[1]}: {download.stderr.strip()}")
        subprocess.run(["dpkg-deb", "--extract", next(work.glob("*.deb")), work / "all"], check=True)
        kept = work / "kept"
        kept.mkdir()
        next(work.glob("all/boot/vmlinuz-*")).rename(kept / "vmlinuz")
        for module in load_order(work / "all", BOOT_MODULES + RDMA_MODULES):
            module.rename(kept / module.name)
        shutil.rmtree(folder, ignore_errors=True)
        kept.rename(folder)
    return folder


def make_initrd(kernel: Path, work: Path) -> Path:
    root = work / "initrd"
    shutil.copytree(kernel, root, ignore=shutil.ignore_patterns("vmlinuz"))
    shutil.copy("/bin/busybox", root)
    shutil.copy(Path(__file__).with_name("init"), root)
    (root / "boot-modules").write_text("".join(f"{path.stem}\n" for path in load_order(kernel, BOOT_MODULES)))
    names = "\n".join(path.name for path in root.iterdir()).encode()
    archive = subprocess.run(["/bin/busybox", "cpio", "-o", "-H", "newc"], cwd=root, input=names, capture_output=True, check=True)
    image = work / "initrd.cpio"
    image.write_bytes(archive.stdout)
    return image


class Guest:
    """Boots with no RDMA module loaded. Only /run can be written."""

    def __init__(self, cache: Path, work: Path) -> None:
        if platform.machine() != "x86_64":
            raise Unavailable("the guest runs this machine's programs, and is x86-64")
        for program in ("qemu-system-x86_64", "/bin/busybox", "apt-cache"):
            if not shutil.which(program):
                raise Unavailable(f"{program} is not installed")
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:  # Tests run side by side.
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.kernel = fetch_kernel(cache)
        self.console = work / "console.log"
        # fmt: off
        self.qemu = subprocess.Popen(
            ["qemu-system-x86_64", "-accel", "tcg", "-m", "512", "-nodefaults", "-nic", "none",
             "-display", "none", "-no-reboot", "-serial", f"file:{self.console}", "-serial", "stdio",
             "-kernel", self.kernel / "vmlinuz", "-initrd", make_initrd(self.kernel, work),
             "-append", "console=ttyS0 loglevel=5 panic=-1 mitigations=off no_timer_check cryptomgr.notests",
             "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        # fmt: on
        try:
            self._read_result()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.qemu.kill()
        self.qemu.communicate()

    def attempt(self, command: str) -> tuple[int, str]:
        """The exit status and the output of a line for `sh -e`."""
        assert self.qemu.stdin and "\n" not in command
        self.qemu.stdin.write(command.encode() + b"\n")
        return self._read_result()

    def run(self, command: str) -> str:
        status, output = self.attempt(command)
        assert status == 0, f"{command}\n{output}"
        return output

    def load_rdma_modules(self) -> None:
        for module in load_order(self.kernel, RDMA_MODULES):
            self.run(f"[ -e /sys/module/{module.stem} ] || /run/busybox insmod /run/{module.name}")

    def _read_result(self) -> tuple[int, str]:
        assert self.qemu.stdout
        deadline = time.monotonic() + PATIENCE
        output = b""
        while not (end := re.search(rb"\n@status (\d+)\n", output)):
            ready = select.select([self.qemu.stdout], [], [], max(0, deadline - time.monotonic()))[0]
            more = self.qemu.stdout.read(65536) if ready else b""
            if not more:
                self.qemu.kill()
                console = self.console.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"the guest stopped answering:\n{output.decode(errors='replace')}\n{console}")
            output += more
        return int(end[1]), output[: end.start()].decode(errors="replace")
