/* The driver's libraries: a device count, and the part of DCMI that says which card a device is and who uses it.
 * Each emulated card has one chip. Card ids differ from logic ids, as they may on hardware.
 */
#include "emulator.h"

#include <stdio.h>
#include <string.h>

enum { FIRST_CARD = 100, MAX_PROCESSES = 32 };

static bool started;

static Status check_card(int64_t card, int chip) {
    if (!started) return DCMI_ERR_CODE_NOT_REDAY;
    bool exists = card >= FIRST_CARD && card < FIRST_CARD + machine.devices && chip == 0;
    return exists ? DCMI_OK : DCMI_ERR_CODE_INVALID_DEVICE_ID;
}

API Status drvGetDevNum(uint32_t *count) {
    *count = (uint32_t)machine.devices;
    return 0;
}

API Status dcmi_init(void) {
    CANN_CALL;
    started = true;
    return DCMI_OK;
}

API Status dcmi_get_card_id_device_id_from_logicid(int *card, int *chip, uint32_t logic_id) {
    CANN_CALL;
    TRY(check_card(FIRST_CARD + (int64_t)logic_id, 0));
    *card = FIRST_CARD + (int)logic_id;
    *chip = 0;
    return DCMI_OK;
}

API Status dcmi_get_device_phyid_from_logicid(uint32_t logic_id, uint32_t *physical_id) {
    CANN_CALL;
    TRY(check_card(FIRST_CARD + (int64_t)logic_id, 0));
    *physical_id = logic_id;
    return DCMI_OK;
}

/* The domain is one that no host uses, so the address is never taken for a real card's. */
API Status dcmi_get_device_pcie_info_v2(int card, int chip, dcmi_pcie_info_all *out) {
    CANN_CALL;
    TRY(check_card(card, chip));
    *out = (dcmi_pcie_info_all){.domain = 0xeeee, .bdf_busid = card - FIRST_CARD};
    return DCMI_OK;
}

API Status dcmi_get_device_elabel_info(int card, int chip, dcmi_elabel_info *out) {
    CANN_CALL;
    TRY(check_card(card, chip));
    memset(out, 0, sizeof *out);
    snprintf(out->serial_number, sizeof out->serial_number, "EMULATED-%04d", card - FIRST_CARD);
    return DCMI_OK;
}

API Status dcmi_get_device_resource_info(int card, int chip, dcmi_proc_mem_info *out, int *count) {
    CANN_CALL;
    TRY(check_card(card, chip));
    *count = usage_list(card - FIRST_CARD, out, MAX_PROCESSES);
    return DCMI_OK;
}
