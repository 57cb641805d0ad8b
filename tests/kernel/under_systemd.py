"""Runs under a real systemd in the guest, drives our units, and prints a line for each thing that holds."""

import os
import socket
import struct
import subprocess

COUNTERS = struct.pack(">6BHQ", 1, 2, 0, 0, 0, 0, 16, 0)


def output(*words: str) -> str:
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def shown(name: str) -> str:
    return output("systemctl", "show", "--value", "--property", name, "acmd")


def connect(name: str) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.connect(f"/run/{name}")
    return client


def answered(client: socket.socket, request: bytes = COUNTERS) -> bool:
    client.sendall(request)
    return len(client.recv(1000)) == 16 + 7 * 8


def main() -> None:
    output("systemctl", "start", "acmd.socket")
    clients = [connect(name) for name in ("ibacm.sock", "ibacm-unix.sock") * 150]
    assert all(map(answered, clients))
    assert '"kernel":true' in "".join(output("acmctl", "status", "--json").split())
    print("holds: activation")

    first = shown("MainPID")
    with open(f"/proc/{first}/status") as file:
        status = file.read()
    assert "CapEff:\t0000000000003000" in status and "Seccomp:\t2" in status, status
    print("holds: confinement")

    output("systemctl", "reload", "acmd")
    with open("/etc/rdma/ibacm_opts.cfg", "w") as file:
        file.write("retries many\n")
    assert subprocess.run(["systemctl", "reload", "acmd"]).returncode != 0
    os.remove("/etc/rdma/ibacm_opts.cfg")
    assert shown("MainPID") == first
    print("holds: reload")

    halting = clients.pop()
    assert answered(halting, COUNTERS + COUNTERS[:5])
    output("systemctl", "restart", "acmd")
    assert shown("MainPID") != first
    assert all(map(answered, clients)) and answered(halting, COUNTERS[5:])
    assert shown("NFileDescriptorStore") == "0"
    print("holds: restart")

    output("systemctl", "stop", "acmd")
    assert shown("Result") == "success" and all(client.recv(1) == b"" for client in clients)
    # Anything left unread in one of the sockets would start it again.
    assert shown("ActiveState") == "inactive"
    print("holds: stop")


if __name__ == "__main__":
    main()
