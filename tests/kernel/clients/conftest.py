"""Real clients of paths, which `./dev test clients` runs. With -rP, pytest shows what each cost the SA."""

import pytest


@pytest.fixture
def requests_of():
    """Takes an adapter and an action. Gives the requests for paths that the action sent to the SA."""
    def count(adapter, action):
        sent = adapter.counting(action)[1]
        who = "acmd" if adapter.host.daemon or adapter.host.systemd else "no daemon"
        print(f"{who}: {sent.path_requests} requests for paths, {sent.other_requests} others, {sent.probes} probes")
        return sent.path_requests

    return count
