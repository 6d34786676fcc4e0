/* What the machine says about itself, and options that it only has to remember. */
#include "emulator.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Its presence is how a run knows that it is emulated, however it was started. */
API int32_t ascendbenchEmulatorUsesModelledClock(void) { return setting("modelled") != 0; }

API const char *aclrtGetSocName(void) { return setting_text("soc"); }

typedef struct {
    char version[128], major[64], minor[64], release[64], patch[64], reserved[128];
} PackageVersion;

API Status aclsysGetCANNVersion(int32_t package, PackageVersion *out) {
    enum { DRIVER = 7 };
    REQUIRE(out && package >= 0 && package <= DRIVER);
    memset(out, 0, sizeof *out);
    snprintf(out->version, sizeof out->version, "%s", setting_text(package == DRIVER ? "driver" : "cann"));
    sscanf(out->version, "%63[^.].%63[^.].%63[^.].%63s", out->major, out->minor, out->release, out->patch);
    return ACL_SUCCESS;
}

API Status aclGetDeviceCapability(uint32_t index, int32_t what, int64_t *value) {
    LOCKED;
    static const char *const keys[] = {"cube_cores", "vector_cores", "l2_bytes"};
    Device *device;
    REQUIRE(value && what >= 0 && what < 3);
    TRY(device_at((int32_t)index, &device));
    *value = (int64_t)setting(keys[what]);
    return ACL_SUCCESS;
}

API Status aclrtDeviceGetBareTgid(int32_t *pid) {
    REQUIRE(pid);
    *pid = getpid();
    return ACL_SUCCESS;
}

enum { OPTIONS = 8 };
static int64_t options[OPTIONS];

API Status aclrtSetSysParamOpt(int32_t option, int64_t value) {
    LOCKED;
    REQUIRE(option >= 0 && option < OPTIONS);
    options[option] = value;
    return ACL_SUCCESS;
}

API Status aclrtCtxSetSysParamOpt(int32_t option, int64_t value) { return aclrtSetSysParamOpt(option, value); }

API Status aclrtGetSysParamOpt(int32_t option, int64_t *value) {
    LOCKED;
    REQUIRE(value && option >= 0 && option < OPTIONS);
    *value = options[option];
    return ACL_SUCCESS;
}
