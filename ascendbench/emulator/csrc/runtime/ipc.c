/* Device memory shared between processes.
 *
 * At its first export a block moves into an anonymous file. Each export has a second one, with its terms, which the key
 * names. Importers reach both through the exporter's /proc entry, so a key dies with its process and nothing is left.
 */
#include "../emulator.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_BYTES 65
#define MAX_IMPORTERS 64
#define READ_WRITE (PROT_READ | PROT_WRITE)

typedef struct {
    int data_file, home, importer_count, importers[MAX_IMPORTERS];
    size_t offset, size;
    bool open_to_all, p2p;
} Terms;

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

static Status write_terms(int file, const Terms *terms) {
    if (pwrite(file, terms, sizeof *terms, 0) == sizeof *terms) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_IPC_ERROR, "the host cannot make a file in memory: %m");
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
    if (!status && block->imported) status = fail(ACL_ERROR_RT_PARAM_INVALID, "imported memory cannot be exported");
    if (!status && ((uintptr_t)address | size) % PAGE)
        status = fail(ACL_ERROR_RT_ADDR_UNALIGNED, "%zu bytes at %p do not lie on page boundaries", size, address);
    if (!status && block->file < 0) status = move_into_file(block);
    resume_streams();
    TRY(status);

    Terms terms = {.data_file = block->file, .home = block->home, .offset = (char *)address - block->mapping,
                   .size = size, .open_to_all = flags, .p2p = block->p2p};
    int file = memfd_create("ascendbench-ipc-key", MFD_CLOEXEC);
    struct stat facts;
    if ((status = write_terms(file, &terms)) || fstat(file, &facts)) {
        if (file >= 0) close(file);
        return status ? status : ACL_ERROR_RT_IPC_ERROR;
    }
    Share *share = handle_new(IPC_HANDLES, sizeof *share);
    *share = (Share){.terms_file = file, .block = block};
    block->exports++;
    snprintf(share->key, KEY_BYTES, "emulated-%d-%d-%llu", getpid(), file, (unsigned long long)facts.st_ino);
    memcpy(key, share->key, KEY_BYTES);
    return ACL_SUCCESS;
}

API Status aclrtIpcMemSetImportPid(const char *key, int32_t *pids, size_t count) {
    CANN_CALL;
    Terms terms;
    REQUIRE(key && pids && count > 0);
    const Share *share = handle_find(IPC_HANDLES, exports_key, key);
    if (!share || pread(share->terms_file, &terms, sizeof terms, 0) != sizeof terms)
        return fail(ACL_ERROR_RT_PARAM_INVALID, "this process has not exported %.64s", key);
    REQUIRE_RT(count <= (size_t)(MAX_IMPORTERS - terms.importer_count));
    for (size_t i = 0; i < count; i++) terms.importers[terms.importer_count++] = pids[i];
    return write_terms(share->terms_file, &terms);
}

static int open_theirs(int pid, int file) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, file);
    struct stat facts; /* the number may stand for a pipe or a terminal by now */
    return !stat(path, &facts) && S_ISREG(facts.st_mode) ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

static Status check_terms(const Terms *terms, Device *device, uint64_t flags) {
    bool listed = terms->open_to_all;
    for (int i = 0; i < terms->importer_count; i++) listed |= terms->importers[i] == getpid();
    if (!listed) return fail(ACL_ERROR_RT_NO_PERMISSION, "process %d is not on the exporter's whitelist", getpid());
    if (terms->home == device->id) return ACL_SUCCESS;
    if (machine.ddr && !terms->p2p)
        return fail(ACL_ERROR_RT_PARAM_INVALID, "on this SoC, memory for another device needs a _P2P policy");
    if (flags) device->peers |= 1ULL << terms->home;
    if (device->peers >> terms->home & 1) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_PARAM_INVALID, "peer access from device %d to %d is not enabled", device->id, terms->home);
}

static Status map_theirs(int pid, const Terms *terms, Device *device, Block **out) {
    int file = open_theirs(pid, terms->data_file);
    int sharing = fault_amount("stale-share", device->id) ? MAP_PRIVATE : MAP_SHARED;
    char *start = file < 0 ? MAP_FAILED : mmap(NULL, terms->size, READ_WRITE, sharing, file, (off_t)terms->offset);
    if (file >= 0) close(file);
    if (start == MAP_FAILED) return fail(ACL_ERROR_RT_IPC_ERROR, "the memory of process %d cannot be mapped", pid);
    for (size_t at = 0; sharing == MAP_PRIVATE && at < terms->size; at += PAGE)
        *(volatile char *)(start + at) = start[at]; /* a private page follows the file until it is written */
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
    int pid, number;
    unsigned long long inode;
    struct stat facts;
    Terms terms;
    Block *block = NULL;
    int file = sscanf(key, "emulated-%d-%d-%llu", &pid, &number, &inode) == 3 ? open_theirs(pid, number) : -1;
    bool found = file >= 0 && !fstat(file, &facts) && facts.st_ino == inode &&
                 pread(file, &terms, sizeof terms, 0) == sizeof terms;
    Status status = found ? check_terms(&terms, device, flags)
                          : fail(ACL_ERROR_RT_IPC_ERROR, "no live process exports the key %.64s", key);
    if (status || (status = map_theirs(pid, &terms, device, &block))) {
        if (file >= 0) close(file);
        return status;
    }
    fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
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
    struct flock importer = {.l_type = F_WRLCK};
    if (!share->imported && !fcntl(share->terms_file, F_OFD_GETLK, &importer) && importer.l_type != F_UNLCK)
        return fail(ACL_ERROR_RT_IPC_ERROR, "the key is still open in an importer, which must close it first");
    share_close(share);
    return ACL_SUCCESS;
}

static void close_if_on(void *share, void *device) {
    if (((Share *)share)->block->device == device) share_close(share);
}

void close_device_ipc(Device *device) { handle_each(IPC_HANDLES, close_if_on, device); }
