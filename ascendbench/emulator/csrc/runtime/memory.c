/* Allocating and freeing. A device's memory is finite, and shared with the other processes that use it. */
#include "../emulator.h"

#define HUGE_PAGE (2 << 20)
#define LEAST_ALIGNMENT 64

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

/* Unless it is made of huge pages, a block is aligned no better than the manual promises. */
static Status allocate(void **out, Block shape, bool huge) {
    size_t offset = huge ? 0 : LEAST_ALIGNMENT;
    shape.mapped = round_up(offset + shape.size, PAGE);
    shape.mapping = map_uncleared(shape.mapped);
    if (!shape.mapping) return fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the host cannot map %zu bytes", shape.size);
    shape.file = -1;
    *out = shape.start = shape.mapping + offset;
    block_new(shape);
    return ACL_SUCCESS;
}

static size_t free_bytes(const Device *device) {
    size_t used = usage_total(device), total = (size_t)machine.memory_bytes;
    return used < total ? total - used : 0;
}

Status check_room(const Device *device, size_t size) {
    if (size > free_bytes(device)) collect_physical_memory();
    size_t left = free_bytes(device);
    return size <= left ? ACL_SUCCESS : fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "%zu bytes asked for, %zu free", size, left);
}

void return_device_bytes(Device *device, size_t size) {
    if (!device->contexts) return; /* closing it gave everything back */
    if (!leaks(device)) device->used -= size < device->used ? size : device->used;
    usage_publish(device);
}

static Status allocate_on_device(void **out, size_t size, size_t padding, int32_t policy) {
    Device *device;
    policy &= ~(ACL_MEM_TYPE_LOW_BAND_WIDTH | ACL_MEM_TYPE_HIGH_BAND_WIDTH);
    REQUIRE(out && size > 0 && size < SIZE_MAX - 64);
    REQUIRE(policy >= 0 && policy <= ACL_MEM_MALLOC_HUGE1G_ONLY_P2P);
    TRY(device_current(&device));
    size = round_up(size, 32) + padding;
    TRY(check_room(device, size));
    bool huge = size > HUGE_PAGE / 2 || policy == ACL_MEM_MALLOC_HUGE_ONLY || policy == ACL_MEM_MALLOC_HUGE_ONLY_P2P ||
                policy >= ACL_MEM_MALLOC_HUGE1G_ONLY;
    bool p2p = policy >= ACL_MEM_MALLOC_HUGE_FIRST_P2P && policy != ACL_MEM_MALLOC_HUGE1G_ONLY;
    TRY(allocate(out, (Block){.size = size, .device = device, .home = device->id, .p2p = p2p}, huge));
    plant_memory_faults(block_of(*out), device->used);
    device->used += size;
    usage_publish(device);
    return ACL_SUCCESS;
}

API Status aclrtMalloc(void **out, size_t size, int32_t policy) {
    CANN_CALL;
    return allocate_on_device(out, size, 32, policy);
}

API Status aclrtMallocAlign32(void **out, size_t size, int32_t policy) {
    CANN_CALL;
    return allocate_on_device(out, size, 0, policy);
}

API Status aclrtMallocHost(void **out, size_t size) {
    CANN_CALL;
    Device *device;
    REQUIRE(out && size > 0 && size < SIZE_MAX / 2);
    TRY(device_current(&device));
    return allocate(out, (Block){.size = size, .home = -1}, false);
}

static Status find_allocation(void *address, bool on_device, Block **out) {
    REQUIRE(address);
    Block *block = *out = block_of(address);
    if (block && block->freed) return fail(ACL_ERROR_RT_PARAM_INVALID, "%p has been freed already", address);
    bool is_ours = block && !block->imported && !block->physical && !block->borrowed;
    if (!is_ours || block->start != address || (block->device != NULL) != on_device)
        return fail(ACL_ERROR_RT_PARAM_INVALID, "%p is not a %s allocation", address, on_device ? "device" : "host");
    return ACL_SUCCESS;
}

API Status aclrtFree(void *address) {
    CANN_CALL;
    Block *block;
    TRY(find_allocation(address, true, &block));
    if (block->exports) return fail(ACL_ERROR_RT_IPC_ERROR, "%p is exported; close its keys first", address);
    return_device_bytes(block->device, block->size);
    block_release(block);
    return ACL_SUCCESS;
}

API Status aclrtFreeHost(void *address) {
    CANN_CALL;
    Block *block;
    TRY(find_allocation(address, false, &block));
    block_release(block);
    return ACL_SUCCESS;
}

/* Asking for HBM on a part with DDR answers for that. The other way round there is none. */
API Status aclrtGetMemInfo(int32_t kind, size_t *free_out, size_t *total_out) {
    CANN_CALL;
    Device *device;
    REQUIRE(free_out && total_out && kind >= 0 && kind <= ACL_MEM_P2P_HUGE1G);
    TRY(device_current(&device));
    collect_physical_memory();
    bool ddr = kind == ACL_DDR_MEM || kind == ACL_DDR_MEM_HUGE || kind == ACL_DDR_MEM_NORMAL ||
               kind == ACL_DDR_MEM_P2P_HUGE || kind == ACL_DDR_MEM_P2P_NORMAL;
    bool absent = ddr && !machine.ddr;
    *total_out = absent ? 0 : (size_t)machine.memory_bytes;
    *free_out = absent ? 0 : free_bytes(device);
    return ACL_SUCCESS;
}

static void release_if_on(void *block, void *device) {
    if (((Block *)block)->device == device) block_release(block);
}

void free_device_memory(Device *device) {
    free_physical_memory(device);
    handle_each(DEVICE_MEMORY, release_if_on, device);
}
