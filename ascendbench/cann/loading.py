"""Why a library does not load. The fix follows from the loader's complaint: the missing file, or a symbol's owner."""

import re
from pathlib import Path

from ascendbench.cann.install import Install, driver_folder

MOUNT_THE_DRIVER = (
    f"Install the driver, or mount {driver_folder()} into the container, and add its lib64/driver and lib64/common "
    "to LD_LIBRARY_PATH."
)
_MISSING = re.compile(r"([\w.+-]{1,200}\.so[\w.]{0,20}): cannot open shared object file")
_SYMBOL = re.compile(r"undefined symbol: (\w{1,400})")
_STATIC_TLS = re.compile(r"([^\s:'\"]{1,1000}): cannot allocate memory in static TLS block")
_VERSION = re.compile(r"version [`'\"]((GLIBC|GLIBCXX|CXXABI)_[\d.]{1,20})['\"] not found")
_OTHER_MACHINE = re.compile(r"wrong ELF class|invalid ELF header|file too short|Exec format error")

_OF_THE_DRIVER = re.compile(r"lib(?:ascend_hal|dcmi|drv|dsmi|devmmap|c_sec|mmpa|slog|urma|tls_adp|ascend_kms)")
_OF_NNAL = re.compile(r"lib(?:atb|asdops|mki|lcal|asdsip)")
_OF_CANN = re.compile(
    r"lib(?:acl|ascend|hccl|hcomm|ge_|graph|runtime|opapi|nnopbase|prof|msprof|error_manager|register)"
)
_OF_TORCH = re.compile(r"lib(?:torch|c10)")
_FIX_OF_SYMBOL = {
    r"hal[A-Z_]|drv[A-Z_]|dsmi_|dcmi(?:v2)?_": (
        "The driver is older than this CANN needs. Upgrade the driver and its firmware, or use an older CANN."
    ),
    r"_ZN\w{0,3}(?:3c10|2at|5torch|6caffe2)|_ZT[ISV]N(?:3c10|2at|5torch)": (
        "That library was built for another torch, or for the other C++ ABI. Install its build for this torch."
    ),
    r"_ZN\w{0,3}(?:3atb|3Mki|6AsdOps)": "Install the NNAL of this CANN's version, and source it with torch's C++ ABI.",
    r"acl[A-Za-z]|rt[A-Zs]|Hccl|Hcom|_ZN\w{0,3}(?:2ge|4gert|2op)": (
        "CANN is older than that library needs, or two versions of it are mixed in LD_LIBRARY_PATH. "
        "Source the set_env.sh of one CANN that is new enough."
    ),
    r"_?Py": "That library was built for another version of Python. Install its build for this one.",
}


def _find(name: str, folder: Path) -> Path | None:
    return next((path for pattern in (name, f"*/{name}") for path in folder.glob(pattern)), None)


def _fix_for_missing(name: str, install: Install | None, root: Path) -> str:
    in_driver = _find(name, driver_folder(root) / "lib64")
    if in_driver:
        return f"Add {in_driver.parent} to LD_LIBRARY_PATH."
    if install and (install.home / "lib64" / name).exists():
        return f"Run `source {install.set_env}`."
    if _OF_THE_DRIVER.match(name):
        return MOUNT_THE_DRIVER
    if _OF_NNAL.match(name):
        return "Install NNAL, and source its nnal/atb/set_env.sh."
    if _OF_TORCH.match(name):
        return "Install torch, and import it before that library is loaded."
    if _OF_CANN.match(name):
        source = f"run `source {install.set_env}`" if install else "source its set_env.sh"
        return f"Install the full CANN toolkit with its operator package, and {source}."
    if name.startswith("libpython"):
        return "Use a Python that was built with --enable-shared, and add its lib folder to LD_LIBRARY_PATH."
    return f"Install the system's package that has {name}, or add its folder to LD_LIBRARY_PATH."


def fix_for_load_error(text: str, install: Install | None, root: Path = Path("/")) -> str | None:
    """Gives the fix for a complaint of the dynamic loader, or None if the text holds none."""
    if missing := _MISSING.search(text):
        return _fix_for_missing(missing[1], install, root)
    if symbol := _SYMBOL.search(text):
        fixes = (fix for pattern, fix in _FIX_OF_SYMBOL.items() if re.match(pattern, symbol[1]))
        return next(
            fixes,
            "That library does not fit one that it loads. List them with `ldd`, and source only one set_env.sh.",
        )
    if library := _STATIC_TLS.search(text):
        return f"That library must be loaded first: run `export LD_PRELOAD={library[1]}:$LD_PRELOAD`."
    if version := _VERSION.search(text):
        runtime = "C library" if version[2] == "GLIBC" else "libstdc++ (perhaps conda's)"
        return f"The {runtime} that loads is too old. Use an image or an environment that has {version[1]}."
    if _OTHER_MACHINE.search(text):
        then = f", and run `source {install.set_env}`" if install else ""
        return f"That file is damaged, or is for another kind of processor. Install its package again{then}."
    return None
