"""The listening side of ZMQ's wire protocol, ZMTP 3.1 with no security (RFC 37).

libzmq cannot serve here, as it holds all the parts of a message, however many, before its user sees the first.
"""

import asyncio
from collections.abc import Sequence

from sightd.plugins.context import BusyError
from sightd.plugins.outputs.common.held_bytes import HeldBytes

MAX_PARTS = 8
MAX_MESSAGE_BYTES = 32 << 20
GREETING_SECONDS, MESSAGE_SECONDS = 5.0, 10.0

_MORE, _LONG, _COMMAND = 1, 2, 4
_MAX_COMMAND_BYTES = 4096
_CHUNK_BYTES = 1 << 18
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"NULL".ljust(52, b"\0")
_READY, _PING, _PONG = b"\x05READY", b"\x04PING", b"\x04PONG"
_AS_ROUTER = b"\x0bSocket-Type\0\0\0\x06ROUTER"


class ProtocolError(Exception):
    """The connection cannot go on."""


class Message:
    def __init__(self) -> None:
        self.parts: list[bytearray] = []
        self.held = HeldBytes()
        self.refusal: str | None = None
        """Why some of it was thrown away."""


class Connection:
    """Reading raises `ProtocolError`, and `EOFError` or `OSError` once the caller has left or is too slow."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def greet(self) -> None:
        self._writer.write(_GREETING)
        async with asyncio.timeout(GREETING_SECONDS):
            greeting = await self._reader.readexactly(len(_GREETING))
            if greeting[0] != 0xFF or greeting[10] < 3 or greeting[12:32] != _GREETING[12:32]:
                raise ProtocolError("the caller does not speak the protocol of ZMQ 4 or later, or wants a login")
            self._writer.write(_frame(_COMMAND, _READY + _AS_ROUTER))

    async def receive(self) -> Message:
        """The caller must release what the message holds."""
        while (flags := await self._next_flags()) & _COMMAND:
            await self._obey(flags)
        message = Message()
        try:
            async with asyncio.timeout(MESSAGE_SECONDS):
                await self._read_parts(flags, message)
        except BaseException:
            message.held.release()
            raise
        return message

    def send(self, parts: Sequence[bytes | bytearray]) -> None:
        if not self._writer.is_closing():
            self._writer.write(b"".join([*(_frame(_MORE, part) for part in parts[:-1]), _frame(0, parts[-1])]))

    async def _next_flags(self) -> int:
        # Neither a caller that never reads nor one that never stops writing may take more than its turn.
        await self._writer.drain()
        await asyncio.sleep(0)
        return (await self._reader.readexactly(1))[0]

    async def _read_size(self, flags: int) -> int:
        return int.from_bytes(await self._reader.readexactly(8 if flags & _LONG else 1))

    async def _obey(self, flags: int) -> None:
        """Only a heartbeat needs an answer, which repeats what follows its two bytes of lifetime."""
        if (size := await self._read_size(flags)) > _MAX_COMMAND_BYTES:
            raise ProtocolError(f"a command is larger than the limit of {_MAX_COMMAND_BYTES:,} bytes")
        if (command := await self._reader.readexactly(size)).startswith(_PING):
            self._writer.write(_frame(_COMMAND, _PONG + command[len(_PING) + 2 :]))

    async def _read_parts(self, flags: int, message: Message) -> None:
        total = 0
        for _ in range(MAX_PARTS):
            total += (size := await self._read_size(flags))
            if total > MAX_MESSAGE_BYTES:
                raise ProtocolError(f"a message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes")
            await self._read_part(size, message)
            if not flags & _MORE:
                return
            (flags,) = await self._reader.readexactly(1)
        raise ProtocolError(f"a message has more than the limit of {MAX_PARTS} parts")

    async def _read_part(self, size: int, message: Message) -> None:
        """With no room, it still reads to the end, so that the caller gets an answer and keeps its connection."""
        if not message.refusal:
            message.parts.append(bytearray())
        while size:
            if not (chunk := await self._reader.read(min(size, _CHUNK_BYTES))):
                raise EOFError
            size -= len(chunk)
            if not message.refusal:
                try:
                    message.held.add(len(chunk))
                    message.parts[-1] += chunk
                except BusyError as error:
                    message.refusal = str(error)
                    message.held.release()
                    # What may be its envelope stays.
                    message.parts = [part[:256] for part in message.parts[:-1]]


def _frame(flags: int, body: bytes | bytearray) -> bytes:
    head = bytes([flags, len(body)]) if len(body) < 256 else bytes([flags | _LONG]) + len(body).to_bytes(8)
    return head + body
