"""Debian's nginx on a host of a lab, with the configurations that acmd ships."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .host import Host

CONFIGURATIONS = Path(__file__).parents[3] / "packaging/nginx"


def make_certificate(folder: Path, hosts: Sequence[Host]) -> Path:
    """One that vouches for itself, for map.cluster and these hosts' addresses. Its key lies beside it."""
    folder.mkdir(exist_ok=True)
    names = ",".join(["DNS:map.cluster", *(f"IP:{host.ipv4}" for host in hosts)])
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/CN=map.cluster", "-addext", f"subjectAltName={names}", "-keyout", "map.key",
                    "-out", "map.pem"], cwd=folder, check=True, capture_output=True)
    return folder / "map.pem"


class Nginx:
    """Serves a folder, or caches another Nginx. It speaks plain HTTP unless it has a certificate."""

    def __init__(self, host: Host, source: "Path | Nginx", certificate: Path | None = None, rule: str = "") -> None:
        self.address = f"{host.ipv4}:8443"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"
        self.folder = host.lab.folder / f"nginx-{host}"
        self.folder.mkdir()
        if isinstance(source, Nginx):
            text = (CONFIGURATIONS / "acmd-map-cache.conf").read_text().replace("map.cluster:8443", source.address)
            text = text.replace("/var/lib/nginx/acmd-map", f"{self.folder}/cache")
        else:
            text = (CONFIGURATIONS / "acmd-map.conf").read_text().replace("/var/lib/acmd-map", str(source))
        if certificate:
            text = re.sub(r"/etc/ssl/\S+(?=\.pem|\.key)", str(certificate.with_suffix("")), text)
        else:
            text = re.sub(r" ssl\b|\n *ssl_.*", "", text)
        text = re.sub(r"# location .*", rule, text)
        text = text.replace("access_log off", f"access_log {self.folder}/access.log")
        scratch = "".join(f"{kind}_temp_path {self.folder}/{kind};\n"
                          for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.folder / "nginx.conf").write_text(
            f"daemon off; master_process off; user root root; pid {self.folder}/pid; worker_rlimit_nofile 4096;\n"
            f"events {{ worker_connections 1000; }}\nhttp {{\n{scratch}{text}}}\n")
        # In a session of its own, like OpenSM, Linux gives it a share of the processors beside that of all hosts.
        self.process = host.spawn("setsid", "nginx", "-e", "stderr", "-c", self.folder / "nginx.conf")
        self.process.wait_for((self.folder / "pid").exists, "listening")

    def requests(self) -> list[str]:
        """The paths that it has been asked for."""
        return re.findall(r'"GET (\S+)', (self.folder / "access.log").read_text())
