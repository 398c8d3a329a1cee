"""The settings under `outputs.web`."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.secret import Secret
from sightd.plugins.outputs.common.http.options import ListenOptions


@dataclass(frozen=True, kw_only=True)
class WebOptions(ListenOptions):
    port: int = 8480
    token: Secret | None = None
    fps: Annotated[float, Ge(0.1), Le(30)] = 10
    longest_side: Annotated[int, Ge(160), Le(1920)] = 960

    def __post_init__(self) -> None:
        self.check_exposure(self.token, "token")
