/* Starting and ending ACL. */
#include "../emulator.h"

#include <stdio.h>
#include <string.h>

bool has_default_device;
static uint64_t initialisations;
static bool was_finalised;

static Status read_config(const char *path) {
    char text[4096] = "";
    FILE *file = fopen(path, "re");
    if (!file) return fail(ACL_ERROR_INVALID_FILE, "cannot read %s", path);
    has_default_device = fread(text, 1, sizeof text - 1, file) && strstr(text, "\"default_device\"");
    fclose(file);
    return ACL_SUCCESS;
}

API Status aclInit(const char *config_path) {
    CANN_CALL;
    if (initialisations) {
        initialisations++;
        return ACL_ERROR_REPEAT_INITIALIZE;
    }
    if (was_finalised && machine.cann_8_1)
        return fail(ACL_ERROR_INTERNAL_ERROR, "CANN 8.1 can be initialised only once in a process");
    if (config_path && *config_path) TRY(read_config(config_path));
    initialisations = 1;
    return ACL_SUCCESS;
}

API Status aclFinalize(void) {
    CANN_CALL;
    if (!initialisations) return fail(ACL_ERROR_REPEAT_FINALIZE, "ACL is not initialised");
    initialisations = has_default_device = false;
    was_finalised = true;
    close_all_devices();
    return ACL_SUCCESS;
}

API Status aclFinalizeReference(uint64_t *left) {
    CANN_CALL;
    if (initialisations > 1)
        initialisations--;
    else
        TRY(aclFinalize());
    if (left) *left = initialisations;
    return ACL_SUCCESS;
}
