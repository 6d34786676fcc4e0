/* ACL's three ways of loading and launching a kernel. rt.c has the fourth. */
#include "../emulator.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_ARGUMENT_BYTES 4096

typedef struct {
    const void *data;
    size_t length;
} BinaryFile;

typedef struct {
    Function *function;
    size_t size;
    bool finished;
    char bytes[MAX_ARGUMENT_BYTES];
} Arguments;

API BinaryFile *aclrtCreateBinary(const void *data, size_t length) {
    CANN_CALL_OR(NULL);
    if (!data || !length) return NULL;
    BinaryFile *file = handle_new(BINARY_FILES, sizeof *file);
    *file = (BinaryFile){data, length};
    return file;
}

API Status aclrtDestroyBinary(BinaryFile *file) {
    CANN_CALL;
    TRY(handle_check(BINARY_FILES, file));
    handle_free(BINARY_FILES, file);
    return ACL_SUCCESS;
}

API Status aclrtBinaryLoad(const BinaryFile *file, Binary **out) {
    CANN_CALL;
    TRY(handle_check(BINARY_FILES, file));
    return binary_load(file->data, file->length, RT_DEV_BINARY_MAGIC_ELF, out);
}

API Status aclrtBinaryLoadFromData(const void *data, size_t length, const void *options, Binary **out) {
    CANN_CALL;
    (void)options;
    return binary_load(data, length, RT_DEV_BINARY_MAGIC_ELF, out);
}

API Status aclrtBinaryLoadFromFile(const char *path, void *options, Binary **out) {
    CANN_CALL;
    (void)options;
    struct stat facts;
    REQUIRE(path && path[0] == '/');
    int file = open(path, O_RDONLY | O_CLOEXEC);
    void *data = file < 0 || fstat(file, &facts) ? MAP_FAILED : mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (file >= 0) close(file);
    if (data == MAP_FAILED) return fail(ACL_ERROR_RT_FILE_OPEN, "cannot read %s", path);
    Status status = binary_load(data, facts.st_size, RT_DEV_BINARY_MAGIC_ELF, out);
    munmap(data, facts.st_size);
    return status;
}

static void free_if_orphaned(void *arguments, void *unused) {
    (void)unused;
    if (!handle_is_live(FUNCTIONS, ((Arguments *)arguments)->function)) handle_free(KERNEL_ARGUMENTS, arguments);
}

API Status aclrtBinaryUnLoad(Binary *binary) {
    CANN_CALL;
    TRY(binary_unload(binary));
    handle_each(KERNEL_ARGUMENTS, free_if_orphaned, NULL);
    return ACL_SUCCESS;
}

API Status aclrtBinaryGetFunction(Binary *binary, const char *name, Function **out) {
    CANN_CALL;
    return function_new(binary, name, NULL, out);
}

API Status aclrtLaunchKernel(Function *function, uint32_t blocks, const void *arguments, size_t size, Stream *stream) {
    CANN_CALL;
    TRY(check_on_device(arguments, size));
    return kernel_launch(function, blocks, arguments, size, stream);
}

API Status aclrtLaunchKernelWithHostArgs(Function *function, uint32_t blocks, Stream *stream, void *config,
                                         void *arguments, size_t size, void *placeholders, size_t placeholder_count) {
    CANN_CALL;
    (void)config, (void)placeholders;
    if (placeholder_count) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "placeholders are not emulated");
    return kernel_launch(function, blocks, arguments, size, stream);
}

API Status aclrtKernelArgsInit(Function *function, Arguments **out) {
    CANN_CALL;
    REQUIRE(out);
    TRY(handle_check(FUNCTIONS, function));
    *out = handle_new(KERNEL_ARGUMENTS, sizeof **out);
    (*out)->function = function;
    return ACL_SUCCESS;
}

/* Each argument starts on a multiple of 8 bytes. */
API Status aclrtKernelArgsAppend(Arguments *arguments, void *value, size_t size, void **place) {
    CANN_CALL;
    TRY(handle_check(KERNEL_ARGUMENTS, arguments));
    REQUIRE(value && place);
    REQUIRE_RT(size > 0 && size <= MAX_ARGUMENT_BYTES - arguments->size && !arguments->finished);
    *place = memcpy(arguments->bytes + arguments->size, value, size);
    arguments->size += (size + 7) / 8 * 8;
    return ACL_SUCCESS;
}

API Status aclrtKernelArgsFinalize(Arguments *arguments) {
    CANN_CALL;
    TRY(handle_check(KERNEL_ARGUMENTS, arguments));
    arguments->finished = true;
    return ACL_SUCCESS;
}

API Status aclrtLaunchKernelWithConfig(Function *function, uint32_t blocks, Stream *stream, void *config,
                                       Arguments *arguments, void *reserved) {
    CANN_CALL;
    (void)config;
    TRY(handle_check(KERNEL_ARGUMENTS, arguments));
    REQUIRE_RT(arguments->finished && arguments->function == function && !reserved);
    return kernel_launch(function, blocks, arguments->bytes, arguments->size, stream);
}
