/* The driver's libraries: a device count, and the part of DCMI that says which card a device is and who uses it.
 * Each emulated card has one chip. Card ids differ from logic ids, as they may on hardware.
 */
#include "emulator.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DCMI_OK = 0, DCMI_ERR_CODE_INVALID_DEVICE_ID = -8007, DCMI_ERR_CODE_NOT_REDAY = -8012 };
enum { FIRST_CARD = 100, MAX_PROCESSES = 32 };

typedef struct {
    uint32_t vendor, subvendor, device, subdevice;
    int32_t domain;
    uint32_t bus, slot, function;
    uint8_t reserved[32];
} PcieInfo;

typedef struct {
    char product[256], model[256], manufacturer[256], date[256], serial[256];
} Label;

typedef struct {
    int32_t pid;
    uint64_t bytes;
} Process;

static bool started;

static Status check_card(int64_t card, int chip) {
    if (!started) return DCMI_ERR_CODE_NOT_REDAY;
    bool exists = card >= FIRST_CARD && card < FIRST_CARD + setting("devices") && chip == 0;
    return exists ? DCMI_OK : DCMI_ERR_CODE_INVALID_DEVICE_ID;
}

API Status drvGetDevNum(uint32_t *count) {
    *count = (uint32_t)setting("devices");
    return 0;
}

API Status dcmi_init(void) {
    started = true;
    return DCMI_OK;
}

API Status dcmi_get_card_id_device_id_from_logicid(int *card, int *chip, uint32_t logic_id) {
    TRY(check_card(FIRST_CARD + (int64_t)logic_id, 0));
    *card = FIRST_CARD + (int)logic_id;
    *chip = 0;
    return DCMI_OK;
}

API Status dcmi_get_device_phyid_from_logicid(uint32_t logic_id, uint32_t *physical_id) {
    TRY(check_card(FIRST_CARD + (int64_t)logic_id, 0));
    *physical_id = logic_id;
    return DCMI_OK;
}

/* The domain is one that no host uses, so the address is never taken for a real card's. */
API Status dcmi_get_device_pcie_info_v2(int card, int chip, PcieInfo *out) {
    TRY(check_card(card, chip));
    *out = (PcieInfo){.domain = 0xeeee, .bus = card - FIRST_CARD};
    return DCMI_OK;
}

API Status dcmi_get_device_elabel_info(int card, int chip, Label *out) {
    TRY(check_card(card, chip));
    memset(out, 0, sizeof *out);
    snprintf(out->serial, sizeof out->serial, "EMULATED-%04d", card - FIRST_CARD);
    return DCMI_OK;
}

/* A query gives any one lock in a range, so look on both sides of it. */
static void list_locks(int file, off_t from, off_t to, Process *out, int *count) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = from, .l_len = to - from};
    if (from >= to || *count == MAX_PROCESSES || fcntl(file, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK) return;
    out[(*count)++] = (Process){.pid = (int32_t)lock.l_start};
    list_locks(file, from, lock.l_start, out, count);
    list_locks(file, lock.l_start + 1, to, out, count);
}

API Status dcmi_get_device_resource_info(int card, int chip, Process *out, int *count) {
    char path[PATH_MAX];
    TRY(check_card(card, chip));
    *count = 0;
    int file = state_path(path, sizeof path, "users", card - FIRST_CARD) ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return DCMI_OK;
    list_locks(file, 0, INT32_MAX, out, count);
    close(file);
    return DCMI_OK;
}
