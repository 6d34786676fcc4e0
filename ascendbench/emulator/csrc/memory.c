/* Device and pinned memory. Both are host mappings, told apart by a table of blocks. */
#include "emulator.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

static void *blocks;

/* Overlapping blocks compare equal, so a one-byte key finds the block that holds it. */
static int by_range(const void *left, const void *right) {
    const Block *a = left, *b = right;
    if ((uintptr_t)a->start + a->size <= (uintptr_t)b->start) return -1;
    return (uintptr_t)b->start + b->size <= (uintptr_t)a->start;
}

const Block *block_of(const void *address) {
    Block key = {.start = (char *)address, .size = 1};
    Block **found = tfind(&key, &blocks, by_range);
    return found ? *found : NULL;
}

Status check_span(const void *address, size_t count) {
    const Block *block = block_of(address);
    if (!block || count <= (size_t)(block->start + block->size - (const char *)address)) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_PARAM_INVALID, "%zu bytes at %p run past the end of their allocation", count, address);
}

static Status allocate(void **out, size_t size, Device *device) {
    size_t left = device ? (size_t)setting("memory_bytes") - device->used : SIZE_MAX;
    if (size > left) return fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "%zu bytes asked for, %zu free", size, left);
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the host cannot map %zu bytes", size);
    madvise(start, size, MADV_HUGEPAGE);
    Block *block = malloc(sizeof *block);
    if (!block) abort();
    *block = (Block){start, size, device};
    tsearch(block, &blocks, by_range);
    if (device) device->used += size;
    *out = start;
    return ACL_SUCCESS;
}

static void release(const Block *block) {
    tdelete(block, &blocks, by_range);
    if (block->device) block->device->used -= block->size;
    munmap(block->start, block->size);
    free((void *)block);
}

static Status allocate_on_device(void **out, size_t size, size_t padding) {
    LOCKED;
    Device *device;
    REQUIRE(out && size > 0 && size < SIZE_MAX - 64);
    TRY(device_current(&device));
    return allocate(out, (size + 31) / 32 * 32 + padding, device);
}

static Status release_at(void *address, bool on_device) {
    LOCKED;
    const Block *block = block_of(address);
    if (!block || block->start != address || (block->device != NULL) != on_device)
        return fail(ACL_ERROR_RT_PARAM_INVALID, "%p is not a live %s allocation", address, on_device ? "device" : "host");
    release(block);
    return ACL_SUCCESS;
}

API Status aclrtMalloc(void **out, size_t size, int32_t policy) {
    (void)policy;
    return allocate_on_device(out, size, 32);
}

API Status aclrtMallocAlign32(void **out, size_t size, int32_t policy) {
    (void)policy;
    return allocate_on_device(out, size, 0);
}

API Status aclrtMallocHost(void **out, size_t size) {
    LOCKED;
    Device *device;
    REQUIRE(out && size > 0);
    TRY(device_current(&device));
    return allocate(out, size, NULL);
}

API Status aclrtFree(void *address) { return release_at(address, true); }

API Status aclrtFreeHost(void *address) { return release_at(address, false); }

API Status aclrtGetMemInfo(int32_t kind, size_t *free_bytes, size_t *total_bytes) {
    LOCKED;
    (void)kind;
    Device *device;
    REQUIRE(free_bytes && total_bytes);
    TRY(device_current(&device));
    *total_bytes = (size_t)setting("memory_bytes");
    *free_bytes = *total_bytes - device->used;
    return ACL_SUCCESS;
}

static const Device *sought;
static const Block *found;

static void look_at(const void *node, VISIT order, int depth) {
    (void)order, (void)depth;
    const Block *block = *(Block *const *)node;
    if (block->device == sought) found = block;
}

void free_device_memory(Device *device) {
    for (sought = device; device->used; release(found)) twalk(blocks, look_at);
}
