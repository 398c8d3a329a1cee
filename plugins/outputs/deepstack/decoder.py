"""Decodes callers' pictures in a process with limited memory and time.

A picture's header does not tell what it will cost: 34 bytes of WebP, a progressive JPEG and a list of EXIF tags can
each take hundreds of megabytes. In a thread, Pillow's parsers would also hold up the event loop.
"""

import asyncio
import contextlib
import os
import pickle
import resource
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sightd.core.errors import SightdError, SourceError
from sightd.core.records import Size
from sightd.core.registry import describe_fault
from sightd.plugins.context import BusyError
from sightd.plugins.outputs.deepstack.posted_picture import MAX_MEGABYTES, PostedPicture, decode_picture

MAX_SECONDS = 10.0
# With glibc's thresholds fixed, a large picture's memory goes back to the system after it.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_MMAP_THRESHOLD_": "4000000", "MALLOC_TRIM_THRESHOLD_": "8000000"}


class Decoder:
    """Takes one picture at a time, and replaces a process that has ended."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="deepstack")
        self._process: subprocess.Popen[bytes] | None = None

    def open(self) -> None:
        # In its own session, Ctrl-C does not reach it. It ends when its input does.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,
        )

    async def decode(self, data: bytes, network: Size, letterbox: bool, max_wait: float) -> PostedPicture:
        job = self._thread.submit(self._exchange, data, network, letterbox)
        picture = asyncio.wrap_future(job)
        try:
            await asyncio.wait([picture], timeout=max_wait)
            # Only a job that has not started can be cancelled.
            if job.cancel():
                raise BusyError("the detector is busy: other pictures are being decoded")
            outcome = await picture
        finally:
            picture.cancel()
        # A new error, since one that a future holds would keep the request in a cycle until the collector ran.
        if isinstance(outcome, SightdError):
            raise type(outcome)(str(outcome))
        return outcome

    def close(self) -> None:
        if process := self._process:
            process.kill()
        self._thread.submit(self._end_process)
        self._thread.shutdown(wait=False)

    def _exchange(self, data: bytes, network: Size, letterbox: bool) -> PostedPicture | SightdError:
        if self._process is None or self._process.poll() is not None:
            self._end_process()
            self.open()
        assert self._process and self._process.stdin and self._process.stdout  # noqa: PT018
        try:
            pickle.dump((data, network, letterbox, MAX_SECONDS), self._process.stdin)
            self._process.stdin.flush()
            outcome: PostedPicture | SightdError = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            if self._end_process() == -signal.SIGALRM:
                return SourceError(f"the image takes more than the limit of {MAX_SECONDS:g} s to decode")
            return SightdError("the process that decodes pictures stopped")
        return outcome

    def _end_process(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()
        return process.wait()


def _serve() -> None:
    from PIL import AvifImagePlugin

    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # The stack of a thread for each core would count against the limit.
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    modules = 0
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            # A library that one picture needed, such as HEIC's, must not leave less for the others.
            if modules != (modules := len(sys.modules)):
                _limit_memory()
            pickle.dump(_decode_in_time(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _limit_memory() -> None:
    in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    # It fails only if a lower limit is in force.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + MAX_MEGABYTES * 10**6, hard_limit))


def _decode_in_time(data: bytes, network: Size, letterbox: bool, seconds: float) -> PostedPicture | SightdError:
    # With no handler, the signal ends the process even inside a library.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return decode_picture(data, network, letterbox=letterbox)
    except SourceError as error:
        return SourceError(str(error))
    except Exception as cause:
        return SightdError(f"decoding the image raised {describe_fault(cause)}")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    _serve()
