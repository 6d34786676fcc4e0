/* The table of device and pinned memory. Both are host mappings, told apart by this table. */
#include "../emulator.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define QUARANTINE 1024          /* so many freed blocks keep their addresses, so that using one is an error */
#define FILLED_BELOW (512 << 20) /* more would take too long, so it is mapped from a file of garbage */
#define GARBAGE_FILE_BYTES (8 << 20)

static void *blocks;

/* Overlapping blocks compare equal, so a one-byte key finds the block that holds it. */
static int by_range(const void *left, const void *right) {
    const Block *a = left, *b = right;
    if ((uintptr_t)a->mapping + a->mapped <= (uintptr_t)b->mapping) return -1;
    return (uintptr_t)b->mapping + b->mapped <= (uintptr_t)a->mapping;
}

Block *block_of(const void *address) {
    Block key = {.mapping = (char *)address, .mapped = 1};
    Block **found = tfind(&key, &blocks, by_range);
    return found ? *found : NULL;
}

bool any_block_in(const void *address, size_t size) {
    return tfind(&(Block){.mapping = (char *)address, .mapped = size}, &blocks, by_range);
}

/* A span may run on through pieces that are mapped side by side. */
static Status check_pieces(const char *address, size_t count) {
    for (size_t done = 0; done < count;) {
        const Block *piece = block_of(address + done);
        if (!piece || !piece->physical)
            return fail(ACL_ERROR_RT_PARAM_INVALID, "no memory is mapped at %p", (const void *)(address + done));
        done = piece->start + piece->size - address;
    }
    return ACL_SUCCESS;
}

Status check_span(const void *address, size_t count) {
    const Block *block = block_of(address);
    if (block ? block->physical != NULL : is_reserved(address)) return check_pieces(address, count);
    if (!block) return ACL_SUCCESS;
    if (block->freed) return fail(ACL_ERROR_RT_PARAM_INVALID, "the memory at %p has been freed", address);
    size_t offset = (uintptr_t)address - (uintptr_t)block->start;
    if (offset <= block->size && count <= block->size - offset) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_PARAM_INVALID, "%zu bytes at %p are not all inside their allocation", count, address);
}

Status check_on_device(const void *address, size_t count) {
    const Block *block = block_of(address);
    if (!block || !(block->device || block->seen_by_devices))
        return fail(ACL_ERROR_RT_PARAM_INVALID, "%p is not device memory", address);
    return check_span(address, count);
}

API int32_t ascendbenchEmulatorIsDeviceMemory(const void *address) {
    LOCKED;
    const Block *block = block_of(address);
    return block && block->device;
}

static int garbage_file(void) {
    static int file = -1;
    if (file >= 0 || (file = memfd_create("ascendbench-garbage", MFD_CLOEXEC)) < 0) return file;
    char *garbage = memset(checked(malloc(GARBAGE_FILE_BYTES)), GARBAGE, GARBAGE_FILE_BYTES);
    if (write(file, garbage, GARBAGE_FILE_BYTES) != GARBAGE_FILE_BYTES) checked(NULL);
    free(garbage);
    return file;
}

/* NULL if the host cannot. */
char *map_uncleared(size_t size) {
    const int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_NORESERVE;
    char *start = mmap(NULL, size, access, flags | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (size < FILLED_BELOW) {
        if (size > PAGE) madvise(start, size, MADV_HUGEPAGE);
        return memset(start, GARBAGE, size);
    }
    for (size_t done = 0; done < size; done += GARBAGE_FILE_BYTES) {
        size_t piece = size - done < GARBAGE_FILE_BYTES ? size - done : GARBAGE_FILE_BYTES;
        if (mmap(start + done, piece, access, flags | MAP_FIXED, garbage_file(), 0) != MAP_FAILED) continue;
        munmap(start, size);
        return NULL;
    }
    return start;
}

static HandleKind kind_of(const Block *block) { return block->device ? DEVICE_MEMORY : HOST_MEMORY; }

Block *block_new(Block shape) {
    Block *block = handle_new(kind_of(&shape), sizeof *block);
    *block = shape;
    checked(tsearch(block, &blocks, by_range));
    return block;
}

static void quarantine(Block *block) {
    static Block *kept[QUARANTINE];
    static size_t next;
    if (block->file >= 0) close(block->file);
    /* A kernel that is still queued on a closed import finds other data there, and does not end the process. */
    int access = block->imported ? PROT_READ | PROT_WRITE : PROT_NONE;
    mmap(block->mapping, block->mapped, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
    Block *oldest = kept[next];
    kept[next] = block;
    next = (next + 1) % QUARANTINE;
    if (!oldest) return;
    tdelete(oldest, &blocks, by_range);
    munmap(oldest->mapping, oldest->mapped);
    free(oldest);
}

void block_release(Block *block) {
    handle_forget(kind_of(block), block);
    block->freed = true;
    if (!block->pins) quarantine(block);
}

/* Forgets it at once, and leaves its addresses to the caller. */
void block_remove(Block *block) {
    tdelete(block, &blocks, by_range);
    handle_free(kind_of(block), block);
}

/* A block that is freed in the middle of a copy stays mapped until the copy ends. */
void block_pin(Block *block) {
    if (block) block->pins++;
}

void block_unpin(Block *block) {
    if (!block || --block->pins) return;
    if (block->registered) announce_progress();
    if (block->freed) quarantine(block);
}
