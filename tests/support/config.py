"""Reading the errors of a configuration that the `load` fixture of tests/config refuses."""

import pytest

from sightd.core.errors import ConfigError


def problems(load, content):
    """Each line of the error, from its line number on."""
    with pytest.raises(ConfigError) as caught:
        load(content)
    return [line.partition("door.yaml:")[2] for line in str(caught.value).splitlines()]
