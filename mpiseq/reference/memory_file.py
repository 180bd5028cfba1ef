"""Files in memory that have no name, and how one gets from a process to the others of its user and node.

Such a file takes no room in /dev/shm, cannot be opened by other users, and goes with the last process that has it.
"""

import contextlib
import os
import secrets
import socket
import struct
import threading
from collections.abc import Iterator
from io import FileIO

from mpiseq.reference.libc import checked, libc

_MFD_CLOEXEC = 1
_CREDENTIALS = struct.Struct("iII")  # Process, user, group.


@contextlib.contextmanager
def created(name: str, size: int) -> Iterator[FileIO]:
    """A new file. The name only labels it in /proc."""
    # Pythons that are built for an old C library, as conda's are, lack `os.memfd_create`.
    with FileIO(checked(libc.memfd_create(name.encode(), _MFD_CLOEXEC)), "r+") as file:
        os.fchmod(file.fileno(), 0o600)
        file.truncate(size)
        yield file


@contextlib.contextmanager
def offered(file: FileIO) -> Iterator[str]:
    """An address for `fetched`. Unlike /proc/PID/fd, a socket also serves ranks in containers of their own."""
    address = f"\0mpiseq-{secrets.token_hex(16)}"

    def serve() -> None:
        with contextlib.suppress(OSError):  # Shutting down ends `accept`.
            while True:
                with listener.accept()[0] as peer, contextlib.suppress(OSError):
                    if _is_same_user(peer):
                        socket.send_fds(peer, [b"."], [file.fileno()])

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        server = threading.Thread(target=serve, daemon=True)
        server.start()
        try:
            yield address
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            server.join()


@contextlib.contextmanager
def fetched(address: str) -> Iterator[FileIO | None]:
    """The file on offer. None if it is out of reach, as from another network namespace."""
    descriptors: list[int] = []
    with socket.socket(socket.AF_UNIX) as peer, contextlib.suppress(OSError):
        peer.connect(address)
        if _is_same_user(peer):
            descriptors = socket.recv_fds(peer, 1, 1)[1]
    with FileIO(descriptors[0], "r+") if descriptors else contextlib.nullcontext() as file:
        yield file


def _is_same_user(peer: socket.socket) -> bool:
    _, user, _ = _CREDENTIALS.unpack(
        peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )
    return bool(user == os.geteuid())
