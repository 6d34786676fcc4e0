"""Compiling the emulator, on first use, into a folder that is laid out like a CANN install."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from ascendbench.errors import StackError

_SOURCES = Path(__file__).with_name("csrc")
_STARTUP = Path(__file__).with_name("startup.py")
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread")

# One library holds everything. These only depend on it, which is enough for both the linker and dlsym.
_ALIASES = (
    "libascendcl.so",
    "libacl_op_compiler.so",
    "libacl_tdt_channel.so",
    "libge_runner.so",
    "libgraph.so",
    "libhccl.so",
    "libopapi.so",
    "libascend_hal.so",
    "libdcmi.so",
)


def compiler() -> list[str] | None:
    command = shlex.split(os.environ.get("CC") or "cc")
    return command if command and shutil.which(command[0]) else None


def build(cann: str) -> Path:
    """The install for a CANN version. Several processes may ask at once: the first to finish supplies it."""
    digest = hashlib.sha256(f"{platform.machine()} {platform.libc_ver()} {os.environ.get('CC')}".encode())
    for source in (*sorted(_SOURCES.iterdir()), _STARTUP, Path(__file__)):
        digest.update(source.read_bytes())
    home = platformdirs.user_cache_path("ascendbench") / f"emulator-{cann}-{digest.hexdigest()[:16]}"
    if not home.is_dir():
        try:
            home.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
                _lay_out(Path(scratch) / "home", cann)
                (Path(scratch) / "home").rename(home)
        except OSError as error:
            if not home.is_dir():
                raise StackError(
                    f"The emulator cannot be built in {home.parent}: {error}.",
                    "Set XDG_CACHE_HOME to a folder that you can write.",
                ) from error
    return home


def _lay_out(home: Path, cann: str) -> None:
    is_9 = not cann.startswith("8.")
    version = "share/info/runtime/version.info" if is_9 else f"{platform.machine()}-linux/ascend_toolkit_install.info"
    for folder in ("lib64", "runtime", "compiler", "opp", "python/site-packages", Path(version).parent):
        (home / folder).mkdir(parents=True)
    (home / version).write_text(f"version={cann}\n")
    shutil.copyfile(_STARTUP, home / "python/site-packages/sitecustomize.py")

    core = home / "lib64" / ("libacl_rt.so" if is_9 else "libascendcl.so")
    _compile(core, *map(str, sorted(_SOURCES.glob("*.c"))), "-lm")
    for name in _ALIASES:
        if name != core.name:
            linking = ("-Wl,--no-as-needed,-rpath,$ORIGIN", str(core))
            _compile(core.with_name(name), *linking, "-x", "c", os.devnull)


def _compile(library: Path, *inputs: str) -> None:
    command = compiler()
    if command is None:
        raise StackError(
            "The emulator is compiled on first use, and there is no C compiler.",
            "Install gcc or clang, or set CC; or use --target cpu.",
        )
    command += [*_FLAGS, f"-Wl,-soname,{library.name}", "-o", str(library), *inputs]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise StackError(
            f"The emulator does not compile with {command[0]}: {done.stderr.strip()[-1500:]}",
            "Install the C library's headers (libc6-dev or glibc-devel), or set CC to another compiler.",
        )
