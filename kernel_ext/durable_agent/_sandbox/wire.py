"""The pipes between a sandbox and its host. They carry JSON messages and chunks of bytes."""

import json
import struct
from typing import IO, Any

from .entries import Bytes, Malformed, parsed

LARGEST = 256 * 2**20
_HEADER = struct.Struct(">?I")


class Wire:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, message: dict[str, Any]) -> None:
        data = json.dumps(message).encode()
        self._outgoing.writelines([_HEADER.pack(True, len(data)), data])
        self.flush()

    def send_chunk(self, chunk: Bytes) -> None:
        self._outgoing.write(_HEADER.pack(False, len(chunk)))
        self._outgoing.write(chunk)

    def flush(self) -> None:
        self._outgoing.flush()

    def receive(self) -> dict[str, Any] | bytes:
        """Raises `EOFError` if the other side has ended."""
        is_message, size = _HEADER.unpack(self._read(_HEADER.size))
        if size > LARGEST:
            raise Malformed("a message is too large")
        data = self._read(size)
        if not is_message:
            return data
        if not isinstance(message := parsed(data), dict):
            raise Malformed("a message is not an object")
        return message

    def receive_chunk(self) -> bytes:
        chunk = self.receive()
        assert isinstance(chunk, bytes)
        return chunk

    def _read(self, size: int) -> bytes:
        if len(data := self._incoming.read(size)) < size:
            raise EOFError
        return data
