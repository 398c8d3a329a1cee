"""Makes the Debian systems in `.rigs/` ahead of time. Otherwise the first rig that needs one makes it."""

from tests.rigs.arm64 import system_with_libraries
from tests.rigs.debian13 import debian13
from tests.rigs.mesa13 import mesa13

if __name__ == "__main__":
    debian13()
    mesa13()
    system_with_libraries()
