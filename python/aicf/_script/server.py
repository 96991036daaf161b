"""Imports the large packages once, and forks a session for each connection.

Its standard input is the listening socket. It never runs a user's file itself, never touches a GPU,
and ends when it has had no session for a while.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import re
import select
import socket
import struct
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from aicf._script.calls import Failure
from aicf._script.session import Session

PROTOCOL = 1
IDLE_SECONDS = 20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of <malloc.h>


class Channel:
    """A message is a line of JSON, and then blobs of the sizes that it lists."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.reader = connection.makefile("rb")

    def receive(self) -> tuple[dict[str, Any], list[bytes]]:
        fields = json.loads(self.reader.readline())
        return fields, [self.reader.read(size) for size in fields.get("sizes", ())]

    def send(self, fields: dict[str, Any], blobs: Sequence[bytes] = ()) -> None:
        line = json.dumps(fields | {"sizes": [len(blob) for blob in blobs]})
        self.connection.sendall(b"".join([line.encode(), b"\n", *blobs]))


def import_for(file: str) -> None:
    """A package that fails here fails again in the session, which reports it."""
    with contextlib.suppress(Exception), open(file, "rb") as source:
        text = source.read()
        if re.search(rb"\b(torch|triton|tvm_ffi)\b", text):
            importlib.import_module("aicf._script.recorder")
        if re.search(rb"\btriton\b", text):
            importlib.import_module("aicf._script.triton_launches").warm_up()


def end_with(connection: socket.socket) -> None:
    """So that a reference that hangs does not outlive whoever asked."""
    hang_up = select.poll()
    hang_up.register(connection, select.POLLRDHUP)
    hang_up.poll()
    os._exit(0)


def hold_session(channel: Channel, hello: dict[str, Any], environment: bytes) -> NoReturn:
    threading.Thread(target=end_with, args=[channel.connection], daemon=True).start()
    os.environb.clear()
    entries = (entry.partition(b"=") for entry in environment.split(b"\0"))
    os.environb.update({name: value for name, _, value in entries if name})
    with contextlib.suppress(OSError):
        os.chdir(hello["folder"])
    session = Session(hello["file"], hello["cache"])
    channel.send({})
    while True:
        request, blobs = channel.receive()
        try:
            if hello["protocol"] != PROTOCOL:
                raise Failure(f"the aicf package of {sys.executable} is of another version")
            reply = session.answer(request, blobs)
        except Failure as failure:
            reply = failure.fields() | {"files": []}, []
        except Exception:
            reply = Failure(traceback.format_exc(limit=-2)).fields() | {"files": []}, []
        sys.stdout.flush()
        channel.send(*reply)


def admit(listener: socket.socket) -> int | None:
    """The process of the new session, if there is one."""
    with listener.accept()[0] as connection, contextlib.ExitStack() as held:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("iII", credentials)[1] != os.geteuid():
            return None
        connection.settimeout(10)
        error_streams = socket.recv_fds(connection, 1, 1)[1]
        for stream in error_streams:
            held.callback(os.close, stream)
        channel = Channel(connection)
        held.callback(channel.reader.close)
        hello, (environment,) = channel.receive()
        connection.settimeout(None)
        import_for(hello["file"])
        gc.freeze()  # so that a session's collections do not copy every page
        if child := os.fork():
            return child
        try:
            listener.close()
            for stream in error_streams:
                os.dup2(stream, 1)
                os.dup2(stream, 2)
            hold_session(channel, hello, environment)
        finally:
            os._exit(0)


def serve() -> NoReturn:
    listener = socket.socket(fileno=os.dup(0))
    # Whoever started this must not wait for it to close a pipe.
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 2 and int(name) != listener.fileno():
            with contextlib.suppress(OSError):
                os.close(int(name))
    os.chdir("/")
    # Otherwise each large temporary of a reference is mapped, and faulted in, anew.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 << 20)

    sessions: list[int] = []
    last_needed = time.monotonic()
    while time.monotonic() < last_needed + IDLE_SECONDS:
        if select.select([listener], [], [], 1)[0]:
            with contextlib.suppress(OSError, ValueError):  # the client has gone
                sessions += filter(None, [admit(listener)])
        if sessions:
            last_needed = time.monotonic()
        sessions = [child for child in sessions if os.waitpid(child, os.WNOHANG)[0] == 0]
    os._exit(0)
