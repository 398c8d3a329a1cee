"""Builds the native kernels: a plain shared library that cffi opens, so no Python headers are needed.

CC, CFLAGS and LDFLAGS are honoured. Python's own compiler flags are left out, because they describe the
build machine and would break a cross build.
"""

import os
import re
import shlex
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("src/sightd/backends/native/csrc")
COMMON_FLAGS = [
    *("-std=gnu11", "-O2", "-fPIC", "-pthread", "-fvisibility=hidden", "-ffp-contract=fast"),
    *("-Wall", "-Wextra", "-Wshadow", "-Wvla"),
]
# int8 kernels round as the reference does, so no product may fuse with a sum unasked.
INT8_FLAGS = ["-ffp-contract=off"]
COMMON_FILES = {"cpu.c": [], "pixels.c": [], "pool.c": [], "isa_portable.c": [], "isa_portable_int8.c": INT8_FLAGS}
# GCC's first scheduling pass hoists loads until the register tile spills.
ARM_FLAGS = ["-fno-schedule-insns"]
FILES_BY_MACHINE = {
    "x86_64": {
        "isa_avx2.c": ["-mavx2", "-mfma"],
        "isa_avx512.c": ["-mavx512dq", "-mavx512vnni", "-mfma"],
        "isa_avx2_int8.c": [*INT8_FLAGS, "-mavx2", "-mfma"],
        "isa_avx512_int8.c": [*INT8_FLAGS, "-mavx512dq", "-mavx512vnni", "-mavx512vbmi"],
    },
    "aarch64": {
        "isa_neon.c": ARM_FLAGS,
        "isa_armv82_half.c": [*ARM_FLAGS, "-march=armv8.2-a+fp16"],
        "isa_neon_int8.c": [*ARM_FLAGS, *INT8_FLAGS],
        "isa_armv82_int8.c": [*ARM_FLAGS, *INT8_FLAGS, "-march=armv8.2-a+dotprod"],
    },
}


def from_environment(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name) or default)


def write_declarations(folder: Path) -> None:
    """Parses the headers now, which would otherwise take a quarter of a small model's start."""
    ffi = FFI()
    for header in ("kernels.h", "pixels.h"):
        ffi.cdef(re.sub(r"(?m)^#.*", "", (SOURCES / header).read_text()))
    ffi.set_source("_declarations", None)
    folder.mkdir(parents=True, exist_ok=True)
    ffi.emit_python_code(str(folder / "_declarations.py"))


class BuildKernels(build_ext):
    def run(self) -> None:
        super().run()
        write_declarations(Path(self.get_ext_fullpath(self.extensions[0].name)).parent)

    def build_extension(self, ext: Extension) -> None:
        compiler = from_environment("CC", "cc")
        work = Path(self.build_temp)
        work.mkdir(parents=True, exist_ok=True)
        library = Path(self.get_ext_fullpath(ext.name))
        library.unlink(missing_ok=True)
        if not self.compiler_works(compiler, work):
            print(f"warning: {compiler[0]} cannot build C; sightd will run on numpy, slowly", file=sys.stderr)
            return

        machine = subprocess.check_output([*compiler, "-dumpmachine"], text=True).split("-")[0]
        compile_command = [*compiler, *COMMON_FLAGS, *from_environment("CFLAGS")]
        sources = b"".join(
            path.read_bytes() for path in sorted(SOURCES.iterdir()) if path.suffix in (".c", ".h", ".inc")
        )
        checksum = f"-DSOURCE_CHECKSUM={zlib.crc32(sources)}u"

        def compiled(name: str, flags: list[str]) -> Path:
            result = work / f"{name}.o"
            subprocess.run([*compile_command, checksum, *flags, "-c", SOURCES / name, "-o", result], check=True)
            return result

        files = FILES_BY_MACHINE.get(machine, {}) | COMMON_FILES
        # Each compiler takes about 300 MB, and a small board has no more than 1 GB.
        with ThreadPoolExecutor(2) as compilers:
            objects = list(compilers.map(compiled, files, files.values()))
        library.parent.mkdir(parents=True, exist_ok=True)
        link_flags = ["-shared", *from_environment("LDFLAGS"), "-lm"]
        if machine not in FILES_BY_MACHINE:
            # Some processors, such as ARMv6, have no 64-bit atomic instructions.
            link_flags += ["-Wl,--as-needed", "-latomic"]
        subprocess.run([*compile_command, *objects, *link_flags, "-o", library], check=True)

    @staticmethod
    def compiler_works(compiler: list[str], work: Path) -> bool:
        probe = b"#include <pthread.h>\nint main(void) { return 0; }\n"
        try:
            subprocess.run([*compiler, "-x", "c", "-", "-o", work / "probe"], input=probe, check=True)
        except (OSError, subprocess.CalledProcessError):
            return False
        return True


setup(
    ext_modules=[
        Extension(
            "sightd.backends.native._kernels",
            sources=sorted(map(str, SOURCES.glob("*.c"))),
            py_limited_api=True,
            optional=True,
        )
    ],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
