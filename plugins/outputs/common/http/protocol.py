"""uvicorn's HTTP protocol, with two ways closed in which a client could cost far more than it sends."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

FREE_CHUNKS, MIN_CHUNK_BYTES = 200, 200


class _Parser(h11.Connection):
    """One read can bring 40,000 chunks of a byte each, which would hold up the event loop for a second."""

    _spare_bytes = 0

    def next_event(self) -> h11.Event | type[h11.NEED_DATA] | type[h11.PAUSED]:
        event = super().next_event()
        if isinstance(event, h11.Request):
            self._spare_bytes = FREE_CHUNKS * MIN_CHUNK_BYTES
        elif isinstance(event, h11.Data):
            earned = len(event.data) - (MIN_CHUNK_BYTES if event.chunk_start else 0)
            self._spare_bytes = min(self._spare_bytes + earned, FREE_CHUNKS * MIN_CHUNK_BYTES)
            if self._spare_bytes < 0:
                raise h11.RemoteProtocolError("the body comes in too many small chunks")
        return event


class HttpProtocol(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.conn = _Parser(h11.SERVER)
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        """After an error such as a reset, uvicorn would hold the connection's state until its keep-alive timer ran."""
        super().connection_lost(None)
