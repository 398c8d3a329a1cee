"""A camera that streams JPEGs over HTTP."""

import contextlib
from collections.abc import Generator
from typing import ClassVar

from sightd.plugins.protocols import Offer
from sightd.plugins.sources.network.source import NetworkOptions, NetworkSource


class MjpegSource(NetworkSource):
    Options: ClassVar[type] = NetworkOptions
    _max_login = 1023

    def frames(self) -> Generator[Offer, None, None]:
        from sightd.plugins.sources.network.errors import NoVideoError

        options = {"protocol_whitelist": "http,https,tcp,tls,httpproxy"}
        with contextlib.suppress(NoVideoError):
            yield from self._play(options)
        # Cheap cameras get the multipart headers wrong. This reader looks only for the JPEGs between them.
        yield from self._play(options, "mjpeg")
