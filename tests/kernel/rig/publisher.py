"""acmd-map's packaged unit on an SM's host, with no flags."""

from .guest import wait_until
from .host import Host


class Publisher:
    def __init__(self, host: Host) -> None:
        """It sees only an OpenSM that starts after this, in systemd's PID namespace."""
        self.host = host
        if host.ipv4 not in host.sh("ip -br address"):
            host.adapter.start_ipoib()
        host.adapter.wait_for_carrier()
        self.systemd = host.boot_systemd()

    def start(self) -> None:
        self.systemd.systemctl("enable", "--now", "acmd-map")

    def status(self) -> str:
        return self.host.run("acmd-map", "status", check=False).stdout

    def wait_whole(self) -> None:
        wait_until(lambda: self.host.run("acmd-map", "status", check=False).returncode == 0, "a whole map")
