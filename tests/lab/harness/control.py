"""The lab's control socket, which takes acmlab's command words without the cost of starting it."""

import os
import socket
import struct
from pathlib import Path

_FRAME = struct.Struct("=II")
_FAILURE, _COMMAND = 1, 2


class LabError(Exception):
    """The lab refused a command, or did not start."""


class Control:
    def __init__(self, folder: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.connect(str(folder / "control.sock"))

    def __enter__(self) -> "Control":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def send(self, *words: object) -> None:
        body = b"".join(str(word).encode() + b"\0" for word in words)
        inline = 4352  # What is longer follows in a memory file.
        packet = _FRAME.pack(_COMMAND, len(body)) + body[:inline]
        with open(os.memfd_create("command"), "wb", buffering=0) as rest:
            rest.write(body[inline:])
            socket.send_fds(self.socket, [packet], [rest.fileno()])

    def receive(self) -> str:
        packet, descriptors, _, _ = socket.recv_fds(self.socket, 8192, 1)
        if not packet:
            raise LabError("the lab has stopped")
        kind, size = _FRAME.unpack_from(packet)
        body = packet[_FRAME.size:]
        for descriptor in descriptors:
            body += os.pread(descriptor, size, 0)
            os.close(descriptor)
        if kind == _FAILURE:
            raise LabError(body.decode())
        return body.decode()
