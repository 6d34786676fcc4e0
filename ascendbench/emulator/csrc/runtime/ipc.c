/* Device memory shared between processes.
 *
 * At its first export a block moves into an anonymous file. Each export has a second one, with its terms, which the key
 * names.
 */
#include "sharing.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KEY_BYTES 65

typedef struct {
    char key[KEY_BYTES];
    int terms_file; /* an importer holds a read lock on it */
    Block *block;
    bool imported;
} Share;

static bool exports_key(const void *share, const void *key) {
    return !((const Share *)share)->imported && !strcmp(((const Share *)share)->key, key);
}

static bool imports_key(const void *share, const void *key) {
    return ((const Share *)share)->imported && !strcmp(((const Share *)share)->key, key);
}

static Status move_into_file(Block *block) {
    int file = memfd_create("ascendbench-device-memory", MFD_CLOEXEC);
    size_t done = 0;
    for (ssize_t count = 1; file >= 0 && count > 0 && done < block->mapped; done += count > 0 ? count : 0)
        count = write(file, block->mapping + done, block->mapped - done);
    if (done == block->mapped &&
        mmap(block->mapping, block->mapped, READ_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED) {
        block->file = file;
        return ACL_SUCCESS;
    }
    Status status = fail(ACL_ERROR_RT_IPC_ERROR, "the host cannot share %zu bytes: %m", block->mapped);
    if (file >= 0) close(file);
    return status;
}

API Status aclrtIpcMemGetExportKey(void *address, size_t size, char *key, size_t length, uint64_t flags) {
    CANN_CALL;
    Device *device;
    REQUIRE(address && key && size > 0);
    REQUIRE_RT(length >= KEY_BYTES && flags <= ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION);
    TRY(device_current(&device));
    if (!machine.peer_access) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this SoC cannot share memory");
    pause_streams(); /* no write may be under way while the block moves */
    Status status = check_on_device(address, size);
    Block *block = block_of(address);
    if (!status && !block->device) status = fail(ACL_ERROR_RT_PARAM_INVALID, "the host's memory cannot be exported");
    if (!status && block->imported) status = fail(ACL_ERROR_RT_PARAM_INVALID, "imported memory cannot be exported");
    if (!status && block->physical) status = fail(ACL_ERROR_RT_PARAM_INVALID, "mapped memory is shared by its handle");
    if (!status && ((uintptr_t)address | size) % PAGE)
        status = fail(ACL_ERROR_RT_ADDR_UNALIGNED, "%zu bytes at %p do not lie on page boundaries", size, address);
    if (!status && block->file < 0) status = move_into_file(block);
    resume_streams();
    TRY(status);

    Terms terms = {.data_file = block->file, .home = block->home, .offset = (char *)address - block->mapping,
                   .size = size, .open_to_all = flags, .p2p = block->p2p};
    int file;
    TRY(terms_publish(&terms, &file));
    Share *share = handle_new(IPC_HANDLES, sizeof *share);
    *share = (Share){.terms_file = file, .block = block};
    block->exports++;
    FileName name = name_of_file(file);
    snprintf(share->key, KEY_BYTES, "emulated-%d-%d-%u", name.pid, name.number, name.inode);
    memcpy(key, share->key, KEY_BYTES);
    return ACL_SUCCESS;
}

API Status aclrtIpcMemSetImportPid(const char *key, int32_t *pids, size_t count) {
    CANN_CALL;
    REQUIRE(key && pids && count > 0);
    const Share *share = handle_find(IPC_HANDLES, exports_key, key);
    if (!share) return fail(ACL_ERROR_RT_PARAM_INVALID, "this process has not exported %.64s", key);
    return terms_allow(share->terms_file, pids, count);
}

static Status map_theirs(int pid, const Terms *terms, Device *device, Block **out) {
    char *start;
    int file = open_theirs(pid, terms->data_file);
    Status status = map_shared(NULL, file, terms, device, &start);
    if (file >= 0) close(file);
    TRY(status);
    *out = block_new((Block){.start = start, .mapping = start, .size = terms->size, .mapped = terms->size,
                             .device = device, .home = terms->home, .file = -1, .imported = true});
    return ACL_SUCCESS;
}

API Status aclrtIpcMemImportByKey(void **out, const char *key, uint64_t flags) {
    CANN_CALL;
    Device *device;
    REQUIRE(out && key);
    REQUIRE_RT(flags <= ACL_RT_IPC_MEM_IMPORT_FLAG_ENABLE_PEER_ACCESS);
    TRY(device_current(&device));
    FileName name;
    Terms terms;
    Block *block = NULL;
    int file;
    if (sscanf(key, "emulated-%d-%d-%u", &name.pid, &name.number, &name.inode) != 3)
        return fail(ACL_ERROR_RT_IPC_ERROR, "no live process exports the key %.64s", key);
    TRY(terms_accept(name, device, flags, &terms, &file));
    Status status = map_theirs(name.pid, &terms, device, &block);
    if (status) {
        close(file);
        return status;
    }
    Share *share = handle_new(IPC_HANDLES, sizeof *share);
    *share = (Share){.terms_file = file, .block = block, .imported = true};
    snprintf(share->key, KEY_BYTES, "%s", key);
    *out = block->start;
    return ACL_SUCCESS;
}

static void share_close(Share *share) {
    close(share->terms_file);
    if (share->imported)
        block_release(share->block);
    else
        share->block->exports--;
    handle_free(IPC_HANDLES, share);
}

API Status aclrtIpcMemClose(const char *key) {
    CANN_CALL;
    REQUIRE(key);
    Share *share = handle_find(IPC_HANDLES, imports_key, key);
    if (!share) share = handle_find(IPC_HANDLES, exports_key, key);
    if (!share) return fail(ACL_ERROR_RT_PARAM_INVALID, "the key %.64s is not open in this process", key);
    if (!share->imported && has_importers(share->terms_file))
        return fail(ACL_ERROR_RT_IPC_ERROR, "the key is still open in an importer, which must close it first");
    share_close(share);
    return ACL_SUCCESS;
}

static void close_if_on(void *share, void *device) {
    if (((Share *)share)->block->device == device) share_close(share);
}

void close_device_ipc(Device *device) { handle_each(IPC_HANDLES, close_if_on, device); }
