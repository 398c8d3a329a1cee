"""Makes the Debian systems in `.rigs/` ahead of time. Otherwise the first rig that needs one makes it."""

from tests.rigs.support.arm64 import system_with_libraries
from tests.rigs.support.debian13 import debian13
from tests.rigs.support.mesa13 import mesa13

if __name__ == "__main__":
    debian13()
    mesa13()
    system_with_libraries()
