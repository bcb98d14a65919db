"""Runs a command in a network namespace that has loopback alone, as Ray's tests need. Linux only.

python -m harness.isolated COMMAND...
"""

import fcntl
import os
import socket
import struct
import sys

UNSHARE = ("unshare", "--map-root-user", "--net")
SET_FLAGS, UP = 0x8914, 1


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


if __name__ == "__main__":
    if sys.argv[1] != "--inside":
        os.execvp(
            UNSHARE[0], [*UNSHARE, sys.executable, "-m", __spec__.name, "--inside", *sys.argv[1:]]
        )
    assert is_isolated()
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    os.execvpe(sys.argv[2], sys.argv[2:], os.environ | {"HF_HUB_OFFLINE": "1"})
