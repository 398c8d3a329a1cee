"""The supervisor's end of the process that runs Apprise."""

import asyncio
import base64
import contextlib
import importlib.util
import itertools
import json
import sys
from collections.abc import Sequence
from typing import Self, cast

from sightd.core.errors import ConfigError, SightdError
from sightd.core.secret import Secret

if not importlib.util.find_spec("apprise"):
    raise ImportError("No module named 'apprise'")

START_SECONDS = 120.0
SEND_SECONDS = 45.0
_WORKER = "sightd.plugins.outputs.notify.worker"


class Sender:
    """The process stays, since loading Apprise would delay each alert by seconds on a small board.

    It is replaced if it dies, or if a send hangs. Sends to different URLs do not wait for each other.
    """

    def __init__(self, urls: Sequence[Secret]) -> None:
        self._urls = urls
        self._process: asyncio.subprocess.Process | None = None
        self._reading: asyncio.Task[None] | None = None
        self._answers: dict[int, asyncio.Future[str | None]] = {}
        self._ids, self._starting = itertools.count(), asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def name_of(self, number: int) -> str:
        return f"URL {number + 1} ({self._urls[number].reveal().partition(':')[0]})"

    async def start(self) -> None:
        """Raises `ConfigError` for a URL that Apprise refuses, or that has several recipients."""
        async with self._starting:
            if self._reading and not self._reading.done():
                return
            try:
                await self._spawn()
            except BaseException:
                await self.close()
                raise

    async def send(self, number: int, text: str, jpeg: bytes | None) -> str | None:
        """Sends to the URL of that index, and returns why that failed."""
        await self.start()
        request_id = next(self._ids)
        answer = self._answers[request_id] = asyncio.Future[str | None]()
        self._write({"id": request_id, "url": number, "text": text, "jpeg": base64.b64encode(jpeg or b"").decode()})
        try:
            return await asyncio.wait_for(answer, SEND_SECONDS)
        except TimeoutError:
            await self.close()
            return f"the send did not end in {SEND_SECONDS:g} s"
        finally:
            del self._answers[request_id]

    async def close(self) -> None:
        process, reading, self._process, self._reading = self._process, self._reading, None, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            self._fail_all()
            if reading:
                reading.cancel()
            await process.wait()

    async def _spawn(self) -> None:
        await self.close()
        # In its own session, Ctrl-C does not reach it. It ends when its input does.
        pipe = asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", _WORKER, stdin=pipe, stdout=pipe, start_new_session=True
        )
        output = cast(asyncio.StreamReader, self._process.stdout)
        self._write([url.reveal() for url in self._urls])
        try:
            loaded = json.loads(await asyncio.wait_for(output.readline(), START_SECONDS))
        except (TimeoutError, ValueError):
            raise SightdError("the process that sends alerts did not start") from None
        for number, result in enumerate(loaded):
            if isinstance(result, str):
                raise ConfigError(f"notify: Apprise refuses {self.name_of(number)}: {result}")
            # Apprise does not say which of them failed, so each new try for one would reach all the others again.
            if result > 1:
                raise ConfigError(f"notify: {self.name_of(number)} has {result} recipients; give each a URL of its own")
        self._reading = asyncio.create_task(self._read_answers(output))

    def _write(self, content: object) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.write(json.dumps(content).encode() + b"\n")

    async def _read_answers(self, output: asyncio.StreamReader) -> None:
        async for line in output:
            request_id, problem = json.loads(line)
            if (answer := self._answers.get(request_id)) and not answer.done():
                answer.set_result(problem)
        self._fail_all()

    def _fail_all(self) -> None:
        for answer in self._answers.values():
            if not answer.done():
                answer.set_result("the process that sends alerts has stopped")
