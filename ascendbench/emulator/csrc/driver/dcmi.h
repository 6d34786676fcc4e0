/* How a function of DCMI that takes a card and a chip begins. */
#pragma once

#include "../emulator.h"

enum { FIRST_CARD = 100 };

/* driver.c */
Status check_card(int64_t card, int chip);

/* It declares `id`, the physical one. */
#define BY_CARD \
    CANN_CALL; \
    TRY(check_card(card, chip)); \
    int id = card - FIRST_CARD; \
    if (fault_amount("missing", id)) return DCMI_ERR_CODE_DEVICE_NOT_EXIST
