"""Our units under Debian's systemd, in the guest. under_systemd.py has the steps."""

import os
import re
from pathlib import Path

import pytest
from guest import Guest, Unavailable

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("ACMD_BUILD", HERE.parents[1] / "build/debug")).resolve()


def test_the_units_start_confine_reload_restart_and_stop_the_daemon(tmp_path):
    try:
        guest = Guest(HERE.parents[1] / "build/kernel", tmp_path)
    except Unavailable as reason:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))
    try:
        guest.load_rdma_modules()
        guest.run("ip link add d0 type dummy; ip link set d0 up; rdma link add rxe0 type rxe netdev d0")
        guest.attempt(f"unshare --pid --fork --mount-proc {HERE}/boot_systemd {BUILD}")
        report = guest.attempt("cat /run/report /run/log || dmesg | tail -n 40")[1]
    finally:
        guest.close()
    assert re.findall(r"^holds: (\w+)", report, re.MULTILINE) == [
        "activation", "confinement", "reload", "restart", "stop"], report
    # It could open the device and ask about its port.
    assert "rxe0/1: passing over an Ethernet port" in report
