"""Reading the cards: through DCMI, or failing that through npu-smi. Nothing here changes a card, or opens one."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from ctypes import byref, c_int32, c_uint8, c_uint32
from pathlib import Path

from ascendbench.cann import Cann, CannError, structs
from ascendbench.cann.install import Install, driver_folder, find_install
from ascendbench.errors import StackError
from ascendbench.health.findings import UNSUPPORTED
from ascendbench.health.npu_smi import parse_npu_smi
from ascendbench.health.readings import Reading
from ascendbench.runtime.dcmi import NO_SUCH_DEVICE, Chip, Dcmi, steady_ids

_HEALTH = {0: "OK", 1: "Warning", 2: "Alarm", 3: "Critical", NO_SUCH_DEVICE: "Missing"}
_MOST_ERRORS, _ERROR_TEXT_BYTES = 128, 256
_NO_TEMPERATURES = (0x7FFD, 0x7FFF)
_NPU_SMI_SECONDS = 20
_REASONS = {
    structs.DCMI_ERR_CODE_NOT_SUPPORT: UNSUPPORTED,
    structs.DCMI_ERR_CODE_NOT_SUPPORT_IN_CONTAINER: "A container is denied it: run on the host, or use --privileged.",
    structs.DCMI_ERR_CODE_OPER_NOT_PERMITTED: "This user is denied it: run as root, or in the driver's group.",
    structs.DCMI_ERR_CODE_RESOURCE_OCCUPIED: "Another container has the card: stop it, or give this one other cards.",
}


def _reason(error: CannError | StackError) -> str:
    if isinstance(error, CannError) and error.code in _REASONS:
        return _REASONS[error.code]
    return f"{error} Check that the driver is whole." if isinstance(error, CannError) else str(error)


def add_pcie_link(reading: Reading, root: Path = Path("/")) -> None:
    def link(which: str) -> str:
        folder = root / "sys/bus/pci/devices" / str(reading.bus_id)
        speed, width = ((folder / f"{which}_link_{part}").read_text().split()[0] for part in ("speed", "width"))
        return f"{float(speed):g} GT/s x{width}"

    try:
        reading.pcie, reading.best_pcie = link("current"), link("max")
    except (OSError, IndexError, ValueError):
        reading.unread["pcie"] = UNSUPPORTED


def _errors(dcmi: Dcmi, chip: Chip) -> Iterator[str]:
    codes, count = (c_uint32 * _MOST_ERRORS)(), c_int32()
    dcmi.call("errorcode_v2", chip, byref(count), codes, _MOST_ERRORS)
    for code in codes[: count.value]:
        text = (c_uint8 * _ERROR_TEXT_BYTES)()
        with contextlib.suppress(CannError, StackError):
            if dcmi.by_card:
                dcmi.call("errorcode_string", chip, code, text, _ERROR_TEXT_BYTES)
        yield f"{code:08X} {bytes(text).partition(bytes(1))[0].decode(errors='replace')}".strip()


def _read(dcmi: Dcmi, chip: Chip, id: int) -> Reading:
    reading = Reading(id=id, card=chip.card, chip=chip.chip, logic_id=chip.logic_id)
    if chip.logic_id is None:
        reading.health = "Missing"
        return reading

    @contextlib.contextmanager
    def attempt(name: str) -> Iterator[None]:
        try:
            yield
        except (CannError, StackError) as error:
            reading.unread[name] = _reason(error)

    with attempt("name"):
        reading.name = dcmi.get("chip_info", chip, structs.dcmi_chip_info).chip_name.decode(errors="replace")
    for fact in ("physical_id", "bus_id", "processes"):
        with attempt(fact.replace("_", " ")):
            setattr(reading, fact, getattr(dcmi, fact)(chip))
    with attempt("health"):
        reading.health = _HEALTH.get(dcmi.get("health", chip, c_uint32), "UNKNOWN")
    with attempt("error codes"):
        reading.errors = list(_errors(dcmi, chip))
    with attempt("temperature"):
        degrees = dcmi.get("temperature", chip, c_int32)
        reading.temperature = None if degrees in _NO_TEMPERATURES else degrees
    with attempt("power"):
        reading.power = dcmi.get("power_info", chip, c_int32) / 10
    with attempt("clock"):
        reading.mhz = dcmi.get("frequency", chip, c_uint32, structs.DCMI_FREQ_AICORE_CURRENT_)
        reading.rated_mhz = dcmi.get("frequency", chip, c_uint32, structs.DCMI_FREQ_AICORE_MAX)
    with attempt("memory"):
        hbm = dcmi.get("hbm_info", chip, structs.dcmi_hbm_info)
        reading.memory_total_mb, reading.memory_used_mb = hbm.memory_size or None, hbm.memory_usage
    has_ddr = dcmi.by_card and not reading.memory_total_mb and reading.unread.get("memory") in (None, UNSUPPORTED)
    if has_ddr:
        reading.unread.pop("memory", None)
        with attempt("memory"):
            ddr = dcmi.get("memory_info_v3", chip, structs.dcmi_get_memory_info_stru)
            reading.memory_total_mb, reading.memory_used_mb = ddr.memory_size, ddr.memory_size - ddr.memory_available
    with attempt("ecc"):
        kind = structs.DCMI_DEVICE_TYPE_DDR if has_ddr else structs.DCMI_DEVICE_TYPE_HBM
        ecc = dcmi.get("ecc_info", chip, structs.dcmi_ecc_info, kind)
        reading.single_bit_errors, reading.double_bit_errors = ecc.single_bit_error_cnt, ecc.double_bit_error_cnt
        reading.isolated_pages = ecc.single_bit_isolated_pages_cnt + ecc.double_bit_isolated_pages_cnt
    return reading


class Sensors:
    """Raises `StackError` if there is no way to read the cards."""

    def __init__(self) -> None:
        try:
            install = find_install()
        except StackError:
            install = Install(driver_folder())  # DCMI comes with the driver
        self._dcmi: Dcmi | None = None
        try:
            dcmi = Dcmi(Cann(install))
            self._chips, self._dcmi = dcmi.chips(), dcmi
        except (CannError, StackError) as error:
            self._why_not = _reason(error)
            if not shutil.which("npu-smi"):
                raise StackError("Neither DCMI nor npu-smi can read the cards.", self._why_not) from error

    @property
    def is_slow(self) -> bool:
        return self._dcmi is None

    def read(self, only: int | None = None) -> list[Reading]:
        """Of every chip, or of the one with that id."""
        if self._dcmi:
            ids = steady_ids(self._chips)
            readings = [
                _read(self._dcmi, chip, id) for chip, id in zip(self._chips, ids, strict=True) if only in (None, id)
            ]
        else:
            readings = [reading for reading in self._ask_npu_smi() if only in (None, reading.id)]
        for reading in readings:
            add_pcie_link(reading)
        return readings

    def _ask_npu_smi(self) -> list[Reading]:
        try:
            done = subprocess.run(["npu-smi", "info"], capture_output=True, timeout=_NPU_SMI_SECONDS, check=False)
            said = (done.stdout + done.stderr).decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired) as error:
            said = str(error)
        if not (readings := parse_npu_smi(said).readings):
            raise StackError(f"`npu-smi info` lists no card: {' '.join(said.split())[-200:]}", self._why_not)
        for reading in readings:
            reading.unread = dict.fromkeys(["error codes", "clock", "ecc"], self._why_not)
        return readings
