/* A DCMI library of four cards, for what the emulator does not plant. Variables say how each card answers. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static unsigned long setting(const char *name, int card) {
    char variable[32];
    snprintf(variable, sizeof variable, "%s_%d", name, card);
    return getenv(variable) ? strtoul(getenv(variable), NULL, 16) : 0;
}

int dcmi_init(void) {
    if (getenv("ABORT")) abort();
    while (getenv("HANG")) pause();
    return 0;
}

int dcmi_get_card_list(int *count, int *cards) {
    for (*count = 0; *count < 4; ++*count) cards[*count] = *count;
    return 0;
}

int dcmi_get_device_id_in_card(int card, int *chips) { return *chips = 1, 0; }

int dcmi_get_device_logic_id(int *id, int card) { return *id = card, 0; }

int dcmi_get_device_health(int card, int chip, unsigned *health) {
    static unsigned long calls[4];
    while (setting("HANG", card)) pause();
    if (getenv("DENY")) return -8002;
    if (calls[card]++ < setting("BUSY", card)) return -8006;
    return *health = setting("HEALTH", card), 0;
}

int dcmi_get_device_errorcode_v2(int card, int chip, int *count, unsigned *codes) {
    *codes = setting("CODE", card);
    return *count = *codes != 0, 0;
}

int dcmi_get_device_ecc_info(void) { return 0; }

int not_offered(void) { return -8255; }
