/* Kernels. A binary is a shared object for the host, and a kernel is one of its functions, called once for each block:
 *
 *     int name(const void *arguments, uint32_t block, uint32_t blocks);
 *
 * Any result but 0 is an exception of the core.
 */
#include "../emulator.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EM_ASCEND 0x1029
#define MAX_BLOCKS UINT16_MAX

typedef int (*Entry)(const void *arguments, uint32_t block, uint32_t blocks);

/* Shared with the launches that are still queued. */
typedef struct {
    void *library;
    int file;
    bool vector, unloaded;
} Code;

struct Binary {
    Code *code;
};

struct Function {
    Binary *binary;
    const void *key;
    Entry entry;
};

typedef struct {
    Entry entry;
    uint32_t blocks;
    _Alignas(max_align_t) char arguments[];
} Launch;

static uint32_t execute_seconds; /* 0 for no limit */

static void code_finish(void *data) {
    Code *code = data;
    if (code->library) dlclose(code->library);
    if (code->file >= 0) close(code->file);
}

static Status check_format(const void *data, size_t length) {
    Elf64_Ehdr header;
    if (length < sizeof header || memcmp(data, ELFMAG, SELFMAG))
        return fail(ACL_ERROR_RT_PARAM_INVALID, "a kernel binary is an ELF file, and this is none");
    memcpy(&header, data, sizeof header);
    if (header.e_machine == EM_ASCEND)
        return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this binary holds Ascend machine code, which the emulator cannot "
                    "run; use a card or the vendor's simulator, or build the kernel as a shared object for the host");
    if (header.e_shoff > length || (size_t)header.e_shnum * header.e_shentsize > length - header.e_shoff)
        return fail(ACL_ERROR_RT_PARAM_INVALID, "the kernel binary is cut short");
    return ACL_SUCCESS;
}

Status binary_load(const void *data, size_t length, uint32_t magic, Binary **out) {
    Device *device;
    char path[64];
    REQUIRE_RT(data && out);
    REQUIRE_RT(magic == RT_DEV_BINARY_MAGIC_ELF || magic == RT_DEV_BINARY_MAGIC_ELF_AIVEC ||
               magic == RT_DEV_BINARY_MAGIC_ELF_AICUBE || magic == RT_DEV_BINARY_MAGIC_ELF_AICPU);
    TRY(device_current(&device));
    TRY(check_format(data, length));
    Code *code = shared_new(sizeof *code, code_finish);
    *code = (Code){.file = memfd_create("ascendbench-kernel", MFD_CLOEXEC), .vector = magic == RT_DEV_BINARY_MAGIC_ELF_AIVEC};
    snprintf(path, sizeof path, "/proc/self/fd/%d", code->file); /* the file stays open, so the name stays unique */
    if (write(code->file, data, length) != (ssize_t)length || !(code->library = dlopen(path, RTLD_NOW))) {
        const char *reason = dlerror();
        Status status = fail(ACL_ERROR_RT_PARAM_INVALID, "the kernel binary is no shared object for this host: %s",
                             reason ? reason : "it cannot be stored");
        shared_drop(code);
        return status;
    }
    *out = handle_new(BINARIES, sizeof **out);
    (*out)->code = code;
    return ACL_SUCCESS;
}

static void forget_if_from(void *function, void *binary) {
    if (((Function *)function)->binary == binary) handle_free(FUNCTIONS, function);
}

Status binary_unload(Binary *binary) {
    TRY(handle_check(BINARIES, binary));
    handle_each(FUNCTIONS, forget_if_from, binary);
    binary->code->unloaded = true;
    shared_drop(binary->code);
    handle_free(BINARIES, binary);
    return ACL_SUCCESS;
}

static bool has_key(const void *function, const void *key) { return ((const Function *)function)->key == key; }

Function *function_with_key(const void *key) { return handle_find(FUNCTIONS, has_key, key); }

/* With no key, asking twice gives the same function. */
Status function_new(Binary *binary, const char *name, const void *key, Function **out) {
    REQUIRE_RT(name && out);
    TRY(handle_check(BINARIES, binary));
    void *entry = dlsym(binary->code->library, name), *owner = NULL, *self = NULL;
    Dl_info facts; /* dlsym also finds what the binary only depends on, such as the C library's functions */
    dlinfo(binary->code->library, RTLD_DI_LINKMAP, &self);
    if (!entry || !dladdr1(entry, &facts, &owner, RTLD_DL_LINKMAP) || owner != self)
        return fail(ACL_ERROR_RT_KERNEL_LOOKUP, "the binary has no function %s", name);
    if ((*out = function_with_key(key ? key : entry)))
        return key ? fail(ACL_ERROR_RT_KERNEL_DUPLICATE, "the address %p names a function already", key) : ACL_SUCCESS;
    *out = handle_new(FUNCTIONS, sizeof **out);
    **out = (Function){binary, key ? key : entry, (Entry)entry};
    return ACL_SUCCESS;
}

static Status run_kernel(Stream *stream, const Task *task) {
    (void)stream;
    const Launch *launch = task->shared[0];
    const Code *code = task->shared[1];
    Status exception = code->vector ? ACL_ERROR_RT_VECTOR_CORE_EXCEPTION : ACL_ERROR_RT_AICORE_EXCEPTION;
    Status timeout = code->vector ? ACL_ERROR_RT_VECTOR_CORE_TIMEOUT : ACL_ERROR_RT_AICORE_TIMEOUT;
    if (code->unloaded) return fail(exception, "the kernel's binary was unloaded before it ran");
    uint32_t allowed = execute_seconds;
    UNLOCKED;
    double began = real_seconds();
    for (uint32_t block = 0; block < launch->blocks; block++) {
        int result = launch->entry(launch->arguments, block, launch->blocks);
        if (result) return fail(exception, "block %u of a kernel returned %d", block, result);
        if (allowed && real_seconds() - began > allowed) return fail(timeout, "a kernel ran for over %u s", allowed);
    }
    return ACL_SUCCESS;
}

/* The arguments are copied now. */
Status kernel_launch(Function *function, uint32_t blocks, const void *arguments, size_t size, Stream *stream) {
    REQUIRE_RT(blocks > 0 && blocks <= MAX_BLOCKS && arguments && size > 0);
    TRY(handle_check(FUNCTIONS, function));
    TRY(stream_resolve(&stream));
    Launch *launch = shared_new(sizeof *launch + size, NULL);
    launch->entry = function->entry;
    launch->blocks = blocks;
    memcpy(launch->arguments, arguments, size);
    Code *code = shared_hold(function->binary->code);
    double cost = machine.task * 1e-6 * slowdown("slow-compute", stream->device->id);
    Status status = submit(stream, (Task){.run = run_kernel, .cost = cost, .shared = {launch, code}});
    shared_drop(launch);
    shared_drop(code);
    return status;
}

API Status aclrtSetOpExecuteTimeOut(uint32_t seconds) {
    CANN_CALL;
    execute_seconds = seconds;
    return ACL_SUCCESS;
}

/* The limit is kept in whole seconds. */
API Status aclrtSetOpExecuteTimeOutV2(uint64_t microseconds, uint64_t *in_effect) {
    CANN_CALL;
    REQUIRE(in_effect && microseconds / 1000000 < UINT32_MAX);
    execute_seconds = (uint32_t)((microseconds + 999999) / 1000000);
    *in_effect = execute_seconds ? execute_seconds * 1000000ULL : UINT64_MAX;
    return ACL_SUCCESS;
}

/* Where the cores of a kernel meet. Blocks run one after another here, so nothing reads it. */
API Status aclrtGetHardwareSyncAddr(void **address) {
    CANN_CALL;
    static uint64_t control[8];
    Device *device;
    REQUIRE(address);
    TRY(device_current(&device));
    if (!machine.inf_nan) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "SoCs before the A2 have no such address");
    *address = control;
    return ACL_SUCCESS;
}
