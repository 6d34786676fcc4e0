/* The profiler's switch and reports. Arguments are checked and calls are counted, but no profile is made. */
#include "../emulator.h"

#include <string.h>

#define REPORT_MAGIC 0x5A5A
#define COMPACT_BYTES 64
#define ADDITIONAL_BYTES 256

API Status rtProfSetProSwitch(void *data, uint32_t length) {
    CANN_CALL;
    const rtProfCommandHandle_t *command = data;
    Device *device;
    REQUIRE_RT(command && length == sizeof *command && command->devNums <= MAX_DEVICES);
    for (uint32_t i = 0; i < command->devNums; i++) REQUIRE_RT(!device_at((int32_t)command->devIdList[i], &device));
    return ACL_SUCCESS;
}

API uint64_t MsprofSysCycleTime(void) {
    CANN_CALL_OR(0);
    return (uint64_t)(real_seconds() * 1e9);
}

API uint64_t MsprofGetHashId(const char *text, size_t length) {
    CANN_CALL_OR(0);
    uint64_t hash = 0;
    while (text && length--) hash = hash * 1099511628211ULL + (unsigned char)*text++;
    return hash;
}

static int32_t check_report(const void *report) { return report && *(const uint16_t *)report == REPORT_MAGIC ? 0 : -1; }

API int32_t MsprofReportApi(uint32_t aging, const void *report) {
    CANN_CALL;
    (void)aging;
    return check_report(report);
}

API int32_t MsprofReportCompactInfo(uint32_t aging, const void *report, uint32_t length) {
    CANN_CALL;
    (void)aging;
    return length == COMPACT_BYTES ? check_report(report) : -1;
}

API int32_t MsprofReportAdditionalInfo(uint32_t aging, const void *report, uint32_t length) {
    CANN_CALL;
    (void)aging;
    return length == ADDITIONAL_BYTES ? check_report(report) : -1;
}

/* Adx::AdumpPrintWorkSpace. A kernel here prints for itself, so there is nothing to do but wait for it. */
API void _ZN3Adx19AdumpPrintWorkSpaceEPKvmPvPKc(const void *workspace, size_t size, Stream *stream, const char *kernel) {
    CANN_CALL_OR();
    (void)workspace, (void)size, (void)kernel;
    aclrtSynchronizeStreamWithTimeout(stream, -1);
}
