/* libruntime.so: the layer below ACL, which pyasc uses and the simulator stands in for. */
#include "../emulator.h"

#include <stdio.h>
#include <string.h>

API Status rtGetSocVersion(char *name, uint32_t capacity) {
    CANN_CALL;
    REQUIRE_RT(name && capacity > strlen(machine.soc));
    strcpy(name, machine.soc);
    return ACL_SUCCESS;
}

API Status rtGetDeviceCount(int32_t *count) {
    CANN_CALL;
    return aclrtGetDeviceCount((uint32_t *)count);
}

API Status rtGetDeviceInfo(uint32_t index, int32_t module, int32_t what, int64_t *value) {
    CANN_CALL;
    Device *device;
    REQUIRE_RT(value);
    TRY(device_at((int32_t)index, &device));
    bool cube = module == RT_MODULE_TYPE_AICORE, cores = cube || module == RT_MODULE_TYPE_VECTOR_CORE;
    if (cores && what == INFO_TYPE_FREQUE)
        *value = (int64_t)machine.mhz;
    else if ((cores && what == INFO_TYPE_CORE_NUM) || (cube && what == INFO_TYPE_CUBE_NUM))
        *value = (int64_t)(cube ? machine.cube_cores : machine.vector_cores);
    else
        return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only the cores' count and clock are emulated");
    return ACL_SUCCESS;
}

API Status rtSetDevice(int32_t index) {
    CANN_CALL;
    return aclrtSetDevice(index);
}

API Status rtGetDevice(int32_t *index) {
    CANN_CALL;
    return aclrtGetDevice(index);
}

API Status rtDeviceReset(int32_t index) {
    CANN_CALL;
    return aclrtResetDevice(index);
}

API Status rtDeviceSynchronize(void) {
    CANN_CALL;
    return aclrtSynchronizeDevice();
}

API Status rtCtxGetCurrent(Context **context) {
    CANN_CALL;
    return aclrtGetCurrentContext(context);
}

API Status rtCtxSetCurrent(Context *context) {
    CANN_CALL;
    return aclrtSetCurrentContext(context);
}

API Status rtStreamCreate(Stream **out, int32_t priority) {
    CANN_CALL;
    (void)priority;
    return aclrtCreateStream(out);
}

API Status rtStreamDestroy(Stream *stream) {
    CANN_CALL;
    return aclrtDestroyStream(stream);
}

API Status rtStreamSynchronize(Stream *stream) {
    CANN_CALL;
    return aclrtSynchronizeStreamWithTimeout(stream, -1);
}

API Status rtStreamSynchronizeWithTimeout(Stream *stream, int32_t timeout_ms) {
    CANN_CALL;
    return aclrtSynchronizeStreamWithTimeout(stream, timeout_ms);
}

API Status rtMalloc(void **out, uint64_t size, uint32_t type, uint16_t module) {
    CANN_CALL;
    (void)module;
    REQUIRE_RT(out && size > 0);
    bool huge = type & RT_MEMORY_POLICY_HUGE_PAGE_ONLY;
    return aclrtMallocAlign32(out, size, huge ? ACL_MEM_MALLOC_HUGE_ONLY : ACL_MEM_MALLOC_HUGE_FIRST);
}

API Status rtFree(void *address) {
    CANN_CALL;
    REQUIRE_RT(address);
    return aclrtFree(address);
}

API Status rtMemcpy(void *to, uint64_t capacity, const void *from, uint64_t count, int32_t kind) {
    CANN_CALL;
    REQUIRE_RT(to && from && count > 0 && kind >= 0 && kind <= RT_MEMCPY_DEFAULT);
    return aclrtMemcpy(to, capacity, from, count, kind <= ACL_MEMCPY_DEVICE_TO_DEVICE ? kind : ACL_MEMCPY_DEFAULT);
}

API Status rtDevBinaryRegister(const rtDevBinary_t *file, Binary **out) {
    CANN_CALL;
    REQUIRE_RT(file);
    return binary_load(file->data, file->length, file->magic, out);
}

API Status rtDevBinaryUnRegister(Binary *binary) {
    CANN_CALL;
    return binary_unload(binary);
}

/* `symbol` is the kernel's name in the binary. `label` is only for messages. */
API Status rtFunctionRegister(Binary *binary, const void *key, const char *label, const void *symbol, uint32_t mode) {
    CANN_CALL;
    (void)mode;
    Function *function;
    REQUIRE_RT(key && label);
    return function_new(binary, symbol, key, &function);
}

API Status rtKernelLaunch(const void *key, uint32_t blocks, void *arguments, uint32_t size, void *l2, Stream *stream) {
    CANN_CALL;
    (void)l2;
    REQUIRE_RT(key);
    Function *function = function_with_key(key);
    if (!function) return fail(ACL_ERROR_RT_KERNEL_LOOKUP, "no function is registered under %p", key);
    return kernel_launch(function, blocks, arguments, size, stream);
}

API Status rtGetC2cCtrlAddr(uint64_t *address, uint32_t *length) {
    CANN_CALL;
    REQUIRE_RT(address && length);
    *length = 32;
    return aclrtGetHardwareSyncAddr((void **)address);
}

/* The simulator's tm_engine::tm_time(): cycles so far, on the modelled clock. */
API uint64_t _ZN9tm_engine7tm_timeEv(void) {
    LOCKED;
    return (uint64_t)(host_clock * machine.mhz * 1e6);
}
