/* DCMI's queries of a card's port and HCCS links. Only the family with card ids has them. */
#include "dcmi.h"
#include "network.h"

#include <string.h>

/* Only this file needs these constants and layouts. */
enum { ROCE_PORT = 1, IPV4 = 0, IPV6 = 1, MAIN_COMMAND_HCCS = 16, NO_SUCH_SETTING = -8023, MOST_LINKS = 16 };
enum { GET_STATUS = 0, GET_LANES = 1, GET_COUNTS_64 = 5, HDLC_IS_UP = 3 };
enum { COUNTERS = 58, RX_TOTAL_PACKETS = 24, RX_BAD_PACKETS = 26 }; /* in words of 64 bits */

typedef struct {
    uint8_t bytes[16];
    int32_t family;
} Address;

typedef struct {
    uint32_t pcs, hdlc, reserved;
} HccsStatus;

typedef struct {
    uint32_t links, lanes[MOST_LINKS], reserved[16];
} HccsLanes;

typedef struct {
    uint64_t sent[MOST_LINKS], received[MOST_LINKS], errors[MOST_LINKS], retries[MOST_LINKS], reserved[64];
} HccsCounts;

#define WITH_PORT \
    BY_CARD; \
    Port port = port_of(id); \
    if (!port.exists) return DCMI_ERR_CODE_NOT_SUPPORT

/* The caller says in `out` which family it asks for. */
static Status give_address(int32_t kind, int number, const uint8_t *bytes, Address *out) {
    if (kind != ROCE_PORT || number || (out->family != IPV4 && out->family != IPV6)) return DCMI_ERR_CODE_INVALID_PARAMETER;
    if (out->family == IPV6) return NO_SUCH_SETTING;
    memcpy(out->bytes, bytes, 4);
    return DCMI_OK;
}

API Status dcmi_get_device_ip(int card, int chip, int32_t kind, int number, Address *address, Address *mask) {
    WITH_PORT;
    TRY(give_address(kind, number, port.address, address));
    memcpy(mask->bytes, port.netmask, 4);
    return DCMI_OK;
}

API Status dcmi_get_device_gateway(int card, int chip, int32_t kind, int number, Address *gateway) {
    WITH_PORT;
    return give_address(kind, number, port.gateway, gateway);
}

API Status dcmi_get_device_network_health(int card, int chip, int32_t *out) {
    WITH_PORT;
    *out = port.detection;
    return DCMI_OK;
}

API Status dcmi_get_netdev_pkt_stats_info(int card, int chip, int number, void *out) {
    WITH_PORT;
    if (machine.dcmi_container) return DCMI_ERR_CODE_INNER_ERR; /* the driver has no other code for this denial */
    if (number) return DCMI_ERR_CODE_INVALID_PARAMETER;
    uint64_t counters[COUNTERS] = {[RX_TOTAL_PACKETS] = port.packets, [RX_BAD_PACKETS] = port.bad_packets};
    memcpy(out, counters, sizeof counters);
    return DCMI_OK;
}

static HccsStatus hccs_status(const Port *port) {
    for (uint32_t link = 1; link <= HCCS_LINKS; link++)
        if (port->hccs_lanes[link] < 4) return (HccsStatus){.pcs = 1 | link << 8, .hdlc = HDLC_IS_UP};
    return (HccsStatus){.hdlc = HDLC_IS_UP};
}

/* A link's word has a bit that says it is valid, a bit for each lane, and a code for their number. */
static HccsLanes hccs_lanes(const Port *port) {
    static const uint32_t code_of_count[] = {[1] = 1, [2] = 3, [4] = 2};
    HccsLanes answer = {0};
    for (int link = 1; link <= HCCS_LINKS; link++) {
        int count = port->hccs_lanes[link];
        answer.links |= 1U << link;
        answer.lanes[link - 1] = 1 | ((1U << count) - 1) << 1 | code_of_count[count] << 9;
    }
    return answer;
}

static HccsCounts hccs_counts(const Port *port) {
    HccsCounts answer = {0};
    for (int link = 1; link <= HCCS_LINKS; link++) {
        answer.sent[link] = answer.received[link] = port->hccs_packets[link];
        answer.errors[link] = answer.retries[link] = port->hccs_errors[link];
    }
    return answer;
}

#define ANSWER(type, value) (*size == sizeof(type) ? (*(type *)out = (value), DCMI_OK) : DCMI_ERR_CODE_INVALID_PARAMETER)

API Status dcmi_get_device_info(int card, int chip, int32_t main_command, uint32_t command, void *out, uint32_t *size) {
    WITH_PORT;
    if (main_command != MAIN_COMMAND_HCCS) return DCMI_ERR_CODE_NOT_SUPPORT;
    if (command == GET_STATUS) return ANSWER(HccsStatus, hccs_status(&port));
    if (command == GET_LANES) return ANSWER(HccsLanes, hccs_lanes(&port));
    if (command == GET_COUNTS_64) return ANSWER(HccsCounts, hccs_counts(&port));
    return DCMI_ERR_CODE_NOT_SUPPORT;
}
