"""Runs each case of tests/adapter in a lab of its own, and checks which violations the lab reports."""

import collections
import re
from pathlib import Path

import pytest
from harness import BUILD, Topology

CASES = [".".join(match) for source in sorted((Path(__file__).parents[1] / "adapter").glob("*.cpp"))
         for match in re.findall(r"^TEST_F\((\w+), (\w+)\)", source.read_text(), re.MULTILINE)]

# Any other case must cause none.
VIOLATIONS = {
    "Umad.RefusesADuplicateInFlight": {"mad": 1},
    "Umad.NeedsTheManagementQKey": {"address": 1},
    "Verbs.EnforcesStatesAndTheirMasks": {"state": 6},
    "Verbs.EnforcesQueueDepths": {"depth": 2},
    "Verbs.ReportsACompletionQueueThatOverruns": {"depth": 1},
    "Verbs.EnforcesRegionBounds": {"memory": 2},
    "Verbs.ReportsEventsLeftUnacknowledged": {"unacknowledged": 2},
    "Verbs.RefusesToDestroyWhatIsInUse": {"in-use": 5},
}


@pytest.mark.parametrize("case", CASES)
def test_adapter(make_lab, case):
    lab = make_lab(topology=Topology().add("a", "4xQDR", "4xQDR", "4xQDR"))
    host = lab.host("a")
    lab.set_partitions(f"Default=0x7fff : ALL=full;\none=0x0001 : ALL=limited, {host.port.guid:#x}=full;")
    assert "PASSED  ] 1 test." in host.run(BUILD / "tests/adapter_probe", f"--gtest_filter={case}", timeout=90).stdout
    seen = collections.Counter()
    for violation in lab.stats().violations:
        assert (violation.host, violation.program) == ("a", "adapter_probe")
        seen[violation.rule] += violation.count
    assert seen == VIOLATIONS.get(case, {})
