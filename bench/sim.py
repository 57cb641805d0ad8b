"""10,000 hosts against one SA, in simulation. The arguments go to bench_sim: see its --help."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    program = Path(os.environ.get("ACMD_BUILD", Path(__file__).parents[1] / "build/check")) / "bin/bench_sim"
    os.execv(program, [str(program), *sys.argv[1:]])
