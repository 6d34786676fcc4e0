"""Which devices a machine has, asked without opening any of them."""

import contextlib
import os
from collections.abc import Callable, Iterator
from ctypes import byref, c_int32, c_uint32
from typing import Any

import msgspec

from ascendbench.cann import Cann, CannError, structs
from ascendbench.cann.install import driver_folder, read_version
from ascendbench.errors import StackError

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"
_PROCESS_SLOTS = 1024  # DCMI takes no capacity; its manual promises at most 32 entries


class Card(msgspec.Struct, kw_only=True):
    """One device. Whatever the driver does not tell is None."""

    id: int
    """The logic id, before the process renumbers its visible devices."""
    index: int
    name: str
    physical_id: int | None = None
    chip: int = 0
    """Its place on a board that carries several, which share a serial and may share a bus id."""
    bus_id: str | None = None
    serial: str | None = None
    processes: list[int] | None = None


class Inventory(msgspec.Struct, kw_only=True):
    cards: list[Card]
    emulated: bool = False
    modelled_clock: bool = False
    versions: dict[str, str | None] = {}


def _optional() -> contextlib.suppress:
    """Containers and older drivers deny many readings."""
    return contextlib.suppress(CannError, StackError)


@contextlib.contextmanager
def _initialised(cann: Cann) -> Iterator[None]:
    try:
        cann.aclInit(None)
    except CannError as error:
        if error.code != structs.ACL_ERROR_REPEAT_INITIALIZE:
            raise
        yield  # whoever started ACL finalises it
    else:
        try:
            yield
        finally:
            cann.aclFinalize()


def take_inventory(cann: Cann) -> Inventory:
    try:
        with _initialised(cann):
            cards = _list_cards(cann)
            versions = _versions(cann)
    except CannError as error:
        raise _no_card(error) from error
    if not cards:
        raise _no_card("aclrtGetDeviceCount gives 0")
    with _optional():
        by_card = _start_dcmi(cann)
        for card in cards:
            with _optional():
                _identify(cann, card, by_card)
    return Inventory(cards=cards, emulated=cann.emulated, modelled_clock=cann.modelled_clock, versions=versions)


def _no_card(reason: object) -> StackError:
    fix = "Check that `npu-smi info` lists the cards, that this user may open /dev/davinci*, and that a container "
    fix += "is given those nodes with /dev/davinci_manager, /dev/devmm_svm and /dev/hisi_hdc."
    if VISIBLE_DEVICES in os.environ:
        fix = (
            f"{VISIBLE_DEVICES} is {os.environ[VISIBLE_DEVICES]!r}: unset it, or list existing logic ids in "
            f"ascending order, such as 0,1. If it is right: {fix[0].lower()}{fix[1:]}"
        )
    return StackError(f"No Ascend device is visible: {str(reason).rstrip('.')}.", fix)


def _list_cards(cann: Cann) -> list[Card]:
    count = c_uint32()
    cann.aclrtGetDeviceCount(byref(count))
    name = (cann.aclrtGetSocName() or b"unknown").decode(errors="replace")
    # The runtime keeps a leading run of the list's items, so the first `count` are the ones in force.
    listed = os.environ.get(VISIBLE_DEVICES, "").split(",")[: count.value]
    in_force = len(listed) == count.value and all(item.isdecimal() for item in listed)
    cards = [Card(id=int(listed[i]) if in_force else i, index=i, name=name) for i in range(count.value)]
    for card in cards:
        with _optional():
            physical = c_int32()
            cann.aclrtGetPhyDevIdByLogicDevId(card.index, byref(physical))  # takes the index, despite its name
            card.physical_id = physical.value
    return cards


def _versions(cann: Cann) -> dict[str, str | None]:
    def ask(package: int) -> str | None:
        with _optional():
            answer = structs.aclCANNPackageVersion()
            cann.aclsysGetCANNVersion(package, byref(answer))
            return str(answer.version.decode(errors="replace")) or None
        return None

    firmware = driver_folder().with_name("firmware") / "version.info"
    return {
        "cann": ask(structs.ACL_PKG_NAME_CANN) or cann.install.version,
        "driver": ask(structs.ACL_PKG_NAME_DRIVER) or read_version([driver_folder() / "version.info"]),
        "firmware": None if cann.emulated else read_version([firmware]),
    }


def _start_dcmi(cann: Cann) -> bool:
    """Whether devices are addressed by card and chip. The 950 has only the dcmiv2 calls, which take a logic id."""
    try:
        cann.dcmi_init()
    except CannError as error:
        if error.code != structs.DCMI_ERR_CODE_NOT_SUPPORT:
            raise
        cann.dcmiv2_init()
        return False
    return True


def _identify(cann: Cann, card: Card, by_card: bool) -> None:
    address: tuple[int, ...] = (card.id,)
    if by_card:
        board, chip = c_int32(), c_int32()
        cann.dcmi_get_card_id_device_id_from_logicid(byref(board), byref(chip), card.id)
        address, card.chip = (board.value, chip.value), chip.value

    def call(first: str, second: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(cann, first if by_card else second)
        return function

    with _optional():
        physical = c_uint32()
        call("dcmi_get_device_phyid_from_logicid", "dcmiv2_get_chip_phy_id_by_dev_id")(card.id, byref(physical))
        card.physical_id = physical.value
    with _optional():
        pcie = structs.dcmi_pcie_info_all()
        call("dcmi_get_device_pcie_info_v2", "dcmiv2_get_device_pcie_info")(*address, byref(pcie))
        if pcie.domain or pcie.bdf_busid or pcie.bdf_deviceid:  # all zero where the chip is not on PCIe
            card.bus_id = f"{pcie.domain:04x}:{pcie.bdf_busid:02x}:{pcie.bdf_deviceid:02x}.{pcie.bdf_funcid:x}"
    with _optional():
        label = structs.dcmi_elabel_info()
        call("dcmi_get_device_elabel_info", "dcmiv2_get_device_elabel_info")(*address, byref(label))
        serial = label.serial_number.decode(errors="replace").strip()
        card.serial = None if serial in ("", "NA") else serial
    with _optional():
        processes, count = (structs.dcmi_proc_mem_info * _PROCESS_SLOTS)(), c_int32()
        call("dcmi_get_device_resource_info", "dcmiv2_get_device_proc_mem_info")(*address, processes, byref(count))
        card.processes = sorted(process.proc_id for process in processes[: count.value])
