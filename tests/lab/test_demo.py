"""The demo, as `./dev demo` runs it."""

import os
import re
import subprocess
from pathlib import Path

from harness import BUILD


def test_it_shows_a_miss_a_hit_and_every_kind_of_address_and_cleans_up(tmp_path):
    demo = Path(__file__).parents[2] / "lab/acmlab-demo"
    env = {**os.environ, "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    output = subprocess.run([demo], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=True).stdout
    rows = re.findall(r"^(\S+) .*40 Gb/s.* (hit|miss)\b", output, re.MULTILINE)
    assert rows[:2] == [("node2", "miss"), ("node2", "hit")]
    assert [name.partition(":")[0] for name, _ in rows[2:6]] == ["10.0.0.3", "fd00", "gid", "lid"]
    assert "whole, 100% of the paths" in output and "serving 1 host" in output
    assert list(tmp_path.iterdir()) == []
