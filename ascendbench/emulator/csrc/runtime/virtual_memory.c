/* Reserved addresses, and physical memory that is mapped into them. torch_npu's expandable segments are made of these.
 *
 * All the physical memory of a process lies in one sparse file, so that thousands of pieces need one descriptor. Each
 * mapped piece is a block of blocks.c.
 */
#include "sharing.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define GRANULARITY ((size_t)2 << 20)
#define RESERVED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define FILE_NUMBER_BITS 20

enum { ON_A_DEVICE = 1 };

/* aclrtPhysicalMemProp */
typedef struct {
    int32_t handle_type, allocation_type, attribute;
    uint32_t device_index;
    int32_t location;
    uint64_t reserved;
} Properties;

typedef struct {
    char *start;
    size_t size;
    int pieces;
    Device *device; /* of its pieces, if it has some */
    bool imported;
} Range;

typedef struct Physical {
    Device *device;
    Terms terms;
    size_t place;              /* stands for its physical address */
    int data_file, terms_file; /* the second is -1 until it is exported */
    int mappings;
    bool imported, filled, freed;
} Physical;

static bool holds(const void *subject, const void *address) {
    const Range *range = subject;
    return (uintptr_t)address - (uintptr_t)range->start < range->size;
}

static int live_ranges; /* most programs have none, and every copy asks */

bool is_reserved(const void *address) { return live_ranges && handle_find(ADDRESS_RANGES, holds, address); }

API Status aclrtReserveMemAddress(void **out, size_t size, size_t alignment, void *wanted, uint64_t flags) {
    CANN_CALL;
    (void)flags;
    REQUIRE(out && size > 0 && size < SIZE_MAX / 2 && !alignment);
    if (wanted) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a chosen address is not emulated");
    size = round_up(size, GRANULARITY);
    char *wide = mmap(NULL, size + GRANULARITY, PROT_NONE, RESERVED, -1, 0);
    if (wide == MAP_FAILED) return fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the host cannot reserve %zu bytes", size);
    char *start = (char *)round_up((uintptr_t)wide, GRANULARITY);
    munmap(wide, start - wide);
    munmap(start + size, wide + GRANULARITY - start);
    Range *range = handle_new(ADDRESS_RANGES, sizeof *range);
    *range = (Range){.start = start, .size = size};
    live_ranges++;
    *out = start;
    return ACL_SUCCESS;
}

API Status aclrtReleaseMemAddress(void *start) {
    CANN_CALL;
    Range *range = handle_find(ADDRESS_RANGES, holds, start);
    if (!range || range->start != start) return fail(ACL_ERROR_RT_PARAM_INVALID, "%p is not a reserved range", start);
    if (range->pieces) return fail(ACL_ERROR_RT_PARAM_INVALID, "the range at %p still has memory mapped", start);
    munmap(range->start, range->size);
    handle_free(ADDRESS_RANGES, range);
    live_ranges--;
    return ACL_SUCCESS;
}

/* Freed memory lasts until it is unmapped, and until its importers have freed it too. */
static void release_if_unused(void *handle, void *unused) {
    (void)unused;
    Physical *memory = handle;
    bool exported = !memory->imported && memory->terms_file >= 0;
    if (!memory->freed || memory->mappings || (exported && has_importers(memory->terms_file))) return;
    if (memory->terms_file >= 0) close(memory->terms_file);
    if (memory->imported) {
        close(memory->data_file);
    } else {
        fallocate(memory->data_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)memory->terms.offset,
                  (off_t)memory->terms.size);
        return_device_bytes(memory->device, memory->terms.size);
    }
    handle_free(PHYSICAL_MEMORY, memory);
}

void collect_physical_memory(void) { handle_each(PHYSICAL_MEMORY, release_if_unused, NULL); }

static Status check_properties(const Properties *properties, Device **device) {
    REQUIRE(properties);
    if (properties->location != ON_A_DEVICE)
        return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "physical memory of the host is not emulated");
    TRY(device_at((int32_t)properties->device_index, device));
    if (!(*device)->contexts) return fail(ACL_ERROR_RT_CONTEXT_NULL, "device %u is not open", properties->device_index);
    return check_alive(*device);
}

API Status aclrtMemGetAllocationGranularity(Properties *properties, int32_t option, size_t *granularity) {
    CANN_CALL;
    Device *device;
    REQUIRE(granularity && option >= 0 && option <= 1);
    TRY(check_properties(properties, &device));
    *granularity = GRANULARITY;
    return ACL_SUCCESS;
}

API Status aclrtMallocPhysical(Physical **out, size_t size, const Properties *properties, uint64_t flags) {
    CANN_CALL;
    static int file = -1;
    static size_t file_size;
    Device *device;
    REQUIRE(out && size > 0 && size < SIZE_MAX / 2 && !flags);
    TRY(check_properties(properties, &device));
    size = round_up(size, GRANULARITY);
    TRY(check_room(device, size));
    if (file < 0) file = memfd_create("ascendbench-physical-memory", MFD_CLOEXEC);
    if (ftruncate(file, (off_t)(file_size + size)))
        return fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the host cannot make a file in memory: %m");
    Terms terms = {.data_file = file, .home = device->id, .offset = file_size, .size = size, .p2p = true};
    file_size += size;
    *out = handle_new(PHYSICAL_MEMORY, sizeof **out);
    **out = (Physical){.device = device, .terms = terms, .place = device->used, .data_file = file, .terms_file = -1};
    device->used += size;
    usage_publish(device);
    return ACL_SUCCESS;
}

static Status check_physical(const Physical *memory) {
    TRY(handle_check(PHYSICAL_MEMORY, memory));
    return memory->freed ? fail(ACL_ERROR_RT_INVALID_HANDLE, "the physical memory has been freed") : ACL_SUCCESS;
}

API Status aclrtFreePhysical(Physical *memory) {
    CANN_CALL;
    TRY(check_physical(memory));
    memory->freed = true;
    release_if_unused(memory, NULL);
    return ACL_SUCCESS;
}

static Status map_own(char *start, Physical *memory) {
    const Terms *terms = &memory->terms;
    if (mmap(start, terms->size, READ_WRITE, MAP_SHARED | MAP_FIXED, memory->data_file, (off_t)terms->offset) != start)
        return fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the host cannot map %zu bytes", terms->size);
    if (!memory->filled) memset(start, GARBAGE, terms->size);
    memory->filled = true;
    return ACL_SUCCESS;
}

API Status aclrtMapMem(void *address, size_t size, size_t offset, Physical *memory, uint64_t flags) {
    CANN_CALL;
    char *start = address;
    REQUIRE(start && !offset && !flags);
    TRY(check_physical(memory));
    Range *range = handle_find(ADDRESS_RANGES, holds, start);
    REQUIRE_RT(size == memory->terms.size && (uintptr_t)start % GRANULARITY == 0);
    if (!range || !holds(range, start + size - 1))
        return fail(ACL_ERROR_RT_PARAM_INVALID, "%zu bytes at %p are not all in one reserved range", size, address);
    if (any_block_in(start, size)) return fail(ACL_ERROR_RT_PARAM_INVALID, "memory is mapped at %p already", address);
    if (range->pieces && (range->device != memory->device || range->imported != memory->imported))
        return fail(ACL_ERROR_RT_PARAM_INVALID, "a range cannot mix two devices' memory, or its own with imported");
    TRY(memory->imported ? map_shared(start, memory->data_file, &memory->terms, memory->device, &start)
                         : map_own(start, memory));

    Block *piece = block_new((Block){.start = start, .mapping = start, .size = size, .mapped = size, .file = -1,
                                     .device = memory->device, .home = memory->terms.home,
                                     .imported = memory->imported, .physical = memory});
    if (!memory->imported) plant_memory_faults(piece, memory->place);
    memory->mappings++;
    range->pieces++;
    range->device = memory->device;
    range->imported = memory->imported;
    return ACL_SUCCESS;
}

static void unmap(Block *piece) {
    Physical *memory = piece->physical;
    Range *range = handle_find(ADDRESS_RANGES, holds, piece->start);
    range->pieces--;
    mmap(piece->start, piece->size, PROT_NONE, RESERVED | MAP_FIXED, -1, 0);
    block_remove(piece);
    memory->mappings--;
    release_if_unused(memory, NULL);
}

API Status aclrtUnmapMem(void *start) {
    CANN_CALL;
    pause_streams(); /* no copy may be under way */
    Block *piece = block_of(start);
    bool mapped = piece && piece->physical && piece->start == start;
    if (mapped) unmap(piece);
    resume_streams();
    return mapped ? ACL_SUCCESS : fail(ACL_ERROR_RT_PARAM_INVALID, "no physical memory is mapped at %p", start);
}

static void unmap_if_on(void *handle, void *device) {
    Block *block = handle;
    if (block->physical && block->device == device) unmap(block);
}

static void free_if_on(void *handle, void *device) {
    Physical *memory = handle;
    memory->freed |= memory->device == device;
}

void free_physical_memory(Device *device) {
    handle_each(DEVICE_MEMORY, unmap_if_on, device);
    handle_each(PHYSICAL_MEMORY, free_if_on, device);
    collect_physical_memory();
}

/* A shareable handle holds, from the top: the process, the number of the terms' file there, and that file's inode. */
static uint64_t shareable_handle(int terms_file) {
    FileName name = name_of_file(terms_file);
    return ((uint64_t)name.pid << FILE_NUMBER_BITS | (uint64_t)name.number) << INODE_BITS | name.inode;
}

static FileName name_in(uint64_t shareable) {
    return (FileName){.pid = (int)(shareable >> (FILE_NUMBER_BITS + INODE_BITS)),
                      .number = (shareable >> INODE_BITS) % (1U << FILE_NUMBER_BITS),
                      .inode = shareable % (1U << INODE_BITS)};
}

API Status aclrtMemExportToShareableHandle(Physical *memory, int32_t type, uint64_t flags, uint64_t *shareable) {
    CANN_CALL;
    REQUIRE(shareable && !type && flags <= 1);
    TRY(check_physical(memory));
    if (memory->terms_file >= 0) return fail(ACL_ERROR_RT_PARAM_INVALID, "the memory is exported or imported already");
    memory->terms.open_to_all = flags;
    TRY(terms_publish(&memory->terms, &memory->terms_file));
    memory->filled = true; /* a later first mapping must not wipe what an importer wrote */
    *shareable = shareable_handle(memory->terms_file);
    return ACL_SUCCESS;
}

static bool exports(const void *handle, const void *shareable) {
    const Physical *memory = handle;
    return !memory->imported && memory->terms_file >= 0 &&
           shareable_handle(memory->terms_file) == *(const uint64_t *)shareable;
}

API Status aclrtMemSetPidToShareableHandle(uint64_t shareable, int32_t *pids, size_t count) {
    CANN_CALL;
    REQUIRE(pids && count > 0);
    const Physical *memory = handle_find(PHYSICAL_MEMORY, exports, &shareable);
    if (!memory) return fail(ACL_ERROR_RT_PARAM_INVALID, "this process has not exported that handle");
    return terms_allow(memory->terms_file, pids, count);
}

API Status aclrtMemImportFromShareableHandle(uint64_t shareable, int32_t index, Physical **out) {
    CANN_CALL;
    Physical memory = {.imported = true};
    FileName name = name_in(shareable);
    REQUIRE(out);
    TRY(device_at(index, &memory.device));
    if (name.pid == getpid()) return fail(ACL_ERROR_RT_PARAM_INVALID, "a process cannot import what it exported");
    TRY(terms_accept(name, memory.device, false, &memory.terms, &memory.terms_file));
    memory.data_file = open_theirs(name.pid, memory.terms.data_file);
    if (memory.data_file < 0) {
        close(memory.terms_file);
        return fail(ACL_ERROR_RT_IPC_ERROR, "the memory of process %d cannot be opened", name.pid);
    }
    *out = handle_new(PHYSICAL_MEMORY, sizeof **out);
    **out = memory;
    return ACL_SUCCESS;
}
