"""Runs the shipped alert rules over the metrics of a lab's hosts."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from acmctl import ctl
from harness import Host

RULES = Path(__file__).parents[2] / "packaging/prometheus"


class Scrapes:
    """What Prometheus would hold, with one sample a minute."""

    def __init__(self) -> None:
        self.minutes = 0
        self._series: defaultdict[str, dict[int, str]] = defaultdict(dict)

    def hold(self, hosts: list[Host], minutes: int) -> None:
        """The hosts stay as they are now for so long."""
        for host in hosts:
            target = f'job="acmd",instance="{host}"'
            running = bool(host.daemon and host.daemon.running())
            page = ctl(host, "metrics") if running else ""
            samples = re.findall(r"^(\w+)(?:{(.*)})? (\S+)$", f"{page}\nup {running:d}", re.MULTILINE)
            for name, labels, value in samples:
                for minute in range(self.minutes, self.minutes + minutes):
                    self._series[f"{name}{{{target},{labels}}}"][minute] = value
        self.minutes += minutes

    def alerts(self, scratch: Path) -> set[str]:
        """Those that have fired at any time."""
        def values(samples: dict[int, str]) -> str:
            return " ".join(samples.get(minute, "stale" if minute - 1 in samples else "_")
                            for minute in range(self.minutes))

        rules = sorted(RULES.glob("*alerts.yml"))
        used = set(re.findall(r"\w+", "".join(path.read_text() for path in rules)))
        fired = f'count by (alertname) (count_over_time(ALERTS{{alertstate="firing"}}[{self.minutes}m]))'
        test = scratch / "alerts.yml"
        test.write_text(json.dumps({"rule_files": list(map(str, rules)), "tests": [{
            "interval": "1m",
            "input_series": [{"series": series, "values": values(samples)} for series, samples in self._series.items()
                             if series.partition("{")[0] in used],
            "promql_expr_test": [{"expr": fired, "eval_time": f"{self.minutes - 1}m", "exp_samples": []}]}]}))
        result = subprocess.run(["promtool", "test", "rules", test], capture_output=True, text=True, check=False)
        names = set(re.findall(r'alertname="(\w+)"', result.stdout + result.stderr))
        assert names or result.returncode == 0, result.stdout + result.stderr
        return names
