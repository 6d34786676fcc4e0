/* Registering the host's memory with a device, and asking where an address lies. */
#include "../emulator.h"

enum { MAPPED = 0x2, PINNED = 0x10000000 };        /* ACL_HOST_REG_MAPPED and ACL_HOST_REG_PINNED */
enum { ON_THE_HOST, ON_A_DEVICE, NOT_REGISTERED }; /* aclrtMemLocationType */

/* aclrtPtrAttributes */
typedef struct {
    uint32_t device_index;
    int32_t location;
    uint32_t page_size, reserved[4];
} Attributes;

static Status register_memory(char *address, uint64_t size, uint32_t flags) {
    Device *device;
    REQUIRE(address && size > 0 && size < SIZE_MAX / 2 && flags && !(flags & ~(MAPPED | PINNED)));
    if (!machine.inf_nan) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only the A2 and later SoCs register memory");
    REQUIRE_OR(ACL_ERROR_RT_ADDR_UNALIGNED, (uintptr_t)address % PAGE == 0);
    TRY(device_current(&device));
    Block *block = block_of(address);
    if (block) {
        if (block->device || block->freed || block->registered || flags & PINNED)
            return fail(ACL_ERROR_RT_PARAM_INVALID, "%p is not host memory, or is registered already", (void *)address);
        /* torch_npu rounds the address up to a page and keeps the size, so it relies on the rest of the last page. */
        REQUIRE_RT(size <= (size_t)(block->mapping + block->mapped - address));
        block->size = block->mapping + block->mapped - block->start;
    } else {
        if (any_block_in(address, size)) return fail(ACL_ERROR_RT_PARAM_INVALID, "a part of it is registered already");
        block = block_new((Block){.start = address, .mapping = address, .size = size, .mapped = size, .home = -1,
                                  .file = -1, .borrowed = true});
    }
    block->registered = address;
    block->seen_by_devices = flags & MAPPED;
    return ACL_SUCCESS;
}

API Status aclrtHostRegister(void *address, uint64_t size, int32_t type, void **on_device) {
    CANN_CALL;
    REQUIRE(on_device && !type);
    TRY(register_memory(address, size, MAPPED));
    *on_device = address;
    return ACL_SUCCESS;
}

API Status aclrtHostRegisterV2(void *address, uint64_t size, uint32_t flags) {
    CANN_CALL;
    return register_memory(address, size, flags);
}

static bool is_not_being_copied(const void *address) {
    const Block *block = block_of(address);
    return !block || !block->pins;
}

API Status aclrtHostUnregister(void *address) {
    CANN_CALL;
    await_progress(is_not_being_copied, address, -1);
    Block *block = block_of(address);
    if (!block || block->freed || block->registered != address)
        return fail(ACL_ERROR_RT_PARAM_INVALID, "%p is not registered", address);
    block->registered = NULL;
    block->seen_by_devices = false;
    if (block->borrowed) block_remove(block);
    return ACL_SUCCESS;
}

API Status aclrtPointerGetAttributes(const void *address, Attributes *out) {
    CANN_CALL;
    REQUIRE(address && out);
    const Block *block = block_of(address);
    *out = (Attributes){.location = NOT_REGISTERED};
    if (!block || block->freed) return ACL_SUCCESS;
    *out = (Attributes){.device_index = block->device ? block->device->index : 0,
                        .location = block->device ? ON_A_DEVICE : ON_THE_HOST, .page_size = PAGE};
    return ACL_SUCCESS;
}
