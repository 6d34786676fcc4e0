"""What DCMI tells of a card's port and HCCS links. It has no query for the link, its speed, TLS or the optics."""

import ipaddress
from collections.abc import Callable
from ctypes import Structure, byref, c_int32, c_uint32, sizeof
from typing import Any

from ascendbench.cann import CannError, structs
from ascendbench.health.network.ports import DETECTION_STATES, Hccs, Port, Subject
from ascendbench.runtime.dcmi import Chip, Dcmi

_ONLY_PORT = 0
_LANES_OF_MODE = (0, 1, 4, 2)  # by bits 9 and 10 of a link's word
# Older drivers leave this field 0. A link that has really not started also shows in its lanes.
_SOUND_HDLC_STATES = (0, 3)
# DCMI's struct and hccn_tool have other names for these.
_TOOL_NAMES = {
    "roce_err_ack_num": "roce_unexpected_ack_num",
    "roce_err_psn_num": "roce_out_of_order_num",
    "roce_err_qp_status_num": "roce_qp_status_err_num",
}


def _as_address(answer: structs.dcmi_ip_addr, family: int) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    return ipaddress.ip_address(bytes(answer.u_addr)[: 4 if family == structs.DCMI_IPADDR_TYPE_V4 else 16])


def _read_family(dcmi: Dcmi, chip: Chip, port: Port, family: int) -> None:
    # The driver takes the family that it is asked for from the struct that it fills in.
    address, mask, gateway = (structs.dcmi_ip_addr(ip_type=family) for _ in range(3))
    dcmi.call("ip", chip, structs.DCMI_ROCE_PORT, _ONLY_PORT, byref(address), byref(mask))
    if _as_address(address, family).is_unspecified:
        return
    port.address = str(_as_address(address, family))
    is_v4 = family == structs.DCMI_IPADDR_TYPE_V4
    port.prefix_length = int(_as_address(mask, family)).bit_count() if is_v4 else mask.u_addr[0]
    try:
        dcmi.call("gateway", chip, structs.DCMI_ROCE_PORT, _ONLY_PORT, byref(gateway))
    except CannError:  # a flat network needs none
        return
    port.gateway = "" if _as_address(gateway, family).is_unspecified else str(_as_address(gateway, family))


def _read_address(dcmi: Dcmi, chip: Chip, port: Port) -> None:
    """HCCL takes the IPv4 address, and the IPv6 one only if there is none. So does this."""
    for family in (structs.DCMI_IPADDR_TYPE_V4, structs.DCMI_IPADDR_TYPE_V6):
        try:
            _read_family(dcmi, chip, port, family)
        except CannError as error:
            # A driver that lacks IPv6 answers that query with one of several errors.
            if family == structs.DCMI_IPADDR_TYPE_V4 and error.code != structs.DCMI_ERR_CODE_CONFIG_INFO_NOT_EXIST:
                raise
        if port.address:
            return
    port.address = ""


def _read_detection(dcmi: Dcmi, chip: Chip, port: Port) -> None:
    code = dcmi.get("network_health", chip, c_int32)
    port.detection = DETECTION_STATES[code] if 0 <= code < len(DETECTION_STATES) else "Unknown"


def _read_counters(dcmi: Dcmi, chip: Chip, port: Port) -> None:
    answer = structs.dcmi_network_pkt_stats_info()
    dcmi.cann.dcmi_get_netdev_pkt_stats_info(chip.card, chip.chip, _ONLY_PORT, byref(answer))
    names = [name for name in dir(answer) if name.endswith("_num")]
    port.counters = {_TOOL_NAMES.get(name, name): getattr(answer, name) for name in names}


def _ask_hccs(dcmi: Dcmi, chip: Chip, command: int, kind: type[Structure]) -> Any:
    answer = kind()
    dcmi.call("info", chip, structs.DCMI_MAIN_CMD_HCCS, command, byref(answer), byref(c_uint32(sizeof(kind))))
    return answer


def _hccs_counters(dcmi: Dcmi, chip: Chip, links: list[int]) -> dict[str, dict[int, int]]:
    """Older drivers have only the counters of 32 bits, whose count of packets wraps within seconds."""
    fields = {"errors": "crc_err_cnt", "retries": "retry_cnt"}
    for command, kind, more in (
        (structs.DCMI_HCCS_CMD_GET_STATISTIC_INFO_U64, structs.dcmi_hccs_statistic_info_u64, {"packets": "rx_cnt"}),
        (structs.DCMI_HCCS_CMD_GET_STATISTIC_INFO, structs.dcmi_hccs_statistic_info, {}),
    ):
        try:
            answer = _ask_hccs(dcmi, chip, command, kind)
        except CannError:
            continue
        return {name: {link: getattr(answer, field)[link] for link in links} for name, field in (fields | more).items()}
    return {}


def _read_hccs(dcmi: Dcmi, chip: Chip, port: Port) -> None:
    status = _ask_hccs(dcmi, chip, structs.DCMI_HCCS_CMD_GET_STATUS, structs.dcmi_hccs_statues)
    info = _ask_hccs(dcmi, chip, structs.DCMI_HCCS_CMD_GET_LANE_INFO, structs.dcmi_hccs_lane_info)
    # The lanes are listed without gaps, for the links whose bits are set. The counters are listed by the link's number.
    links = [link for link in range(len(info.pcs_lane_bitmap)) if info.hccs_port_pcs_bitmap >> link & 1]
    port.hccs = Hccs(
        is_ok=status.pcs_status == 0 and status.hdlc_status & 3 in _SOUND_HDLC_STATES,
        lanes={link: _LANES_OF_MODE[word >> 9 & 3] for link, word in zip(links, info.pcs_lane_bitmap, strict=False)},
        counters=_hccs_counters(dcmi, chip, links),
    )


QUERIES: dict[Subject, Callable[[Dcmi, Chip, Port], None]] = {
    "address": _read_address,
    "reachability": _read_detection,
    "counters": _read_counters,
    "hccs": _read_hccs,
}
"""Each enters one subject in the port, or raises `CannError` or `StackError`. They need a driver with card ids."""
