"""Value types for options. A plugin's options are a frozen dataclass, which `config` fills from YAML."""

from typing import Annotated

from annotated_types import Ge, Gt, Le

from sightd.core import limits

Side = Annotated[int, Ge(1), Le(limits.MAX_PICTURE_SIDE)]
Dimensions = tuple[Side, Side]
"""Width and height, written `[640, 480]` or `640x480`."""
Fraction = Annotated[float, Ge(0), Le(1)]
Positive = Annotated[float, Gt(0)]
