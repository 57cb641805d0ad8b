"""What the programs need and load. Only tests/portable/run makes the build that these are about."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, Lab

LIBRARIES = BUILD.parent / "libraries/lib"
OLD_GLIBC = BUILD.parent / "tools/x86_64-conda-linux-gnu/sysroot/lib64"
PROGRAMS = [f"bin/{name}" for name in ("acmd", "acmd-fetch", "acmd-map", "acmctl", "ib_acme", "acmlab")]
SHARED = ["lib/libacmd.so", "lib/acmlab/adapter.so", "lib/acmlab/tap.so"]


@pytest.fixture
def lab():
    with Lab() as made:
        yield made


def output(*words, **env):
    return subprocess.run(words, env={**os.environ, **env}, check=True, capture_output=True, text=True).stdout


def folders(listing, name):
    """Where the files of libNAME really are, of those that `listing` names."""
    return {Path(path).resolve().parent for path in re.findall(rf"/\S*/lib{name}\.so\S*", listing)}


@pytest.mark.parametrize("file", PROGRAMS + SHARED)
@pytest.mark.parametrize("library, newest", [("GLIBC", (2, 28)), ("GLIBCXX", (3, 4, 29))])  # The second is GCC 11's.
def test_it_needs_no_newer_symbol(file, library, newest):
    symbols = output("objdump", "--dynamic-syms", BUILD / file)
    assert "GLIBC_2" in symbols
    needed = re.findall(rf"\b{library}_([\d.]+)\)? +(\S+)", symbols)
    assert [name for version, name in needed if tuple(map(int, version.split("."))) > newest] == []


@pytest.mark.parametrize("file", [file for file in PROGRAMS if file not in ("bin/acmd-fetch", "bin/acmd-map")])
def test_it_starts_on_the_old_glibc(file):
    loader = [OLD_GLIBC / "ld-linux-x86-64.so.2", "--library-path", OLD_GLIBC]
    assert folders(output(*loader, "--list", BUILD / file), "c") == {OLD_GLIBC.resolve()}
    assert re.search(r"\d\.\d", output(*loader, BUILD / file, "--version", LD_BIND_NOW="1"))


def test_a_running_daemon_has_the_new_rdma_core(lab):
    maps = Path(f"/proc/{lab.host('node1').start_acmd().pid}/maps").read_text()
    for name in ("ibverbs", "ibumad"):
        assert folders(maps, name) == {LIBRARIES}


def test_a_client_in_the_lab_has_the_new_librdmacm(lab):
    script = "import ctypes; ctypes.CDLL('librdmacm.so.1'); print(open('/proc/self/maps').read())"
    assert folders(lab.host("node1").run("/usr/bin/python3", "-c", script).stdout, "rdmacm") == {LIBRARIES}


def test_programs_on_the_real_kernel_have_the_new_libraries(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "kernel")
    from rig.guest import Guest

    with Guest() as guest:
        listing = guest.run("ldd", shutil.which("fi_pingpong"), shutil.which("ucmatose")).stdout
    for name in ("fabric", "rdmacm", "ibverbs"):
        assert folders(listing, name) == {LIBRARIES}
