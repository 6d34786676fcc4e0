/* What the ways of sharing between processes have in common. A name dies with its process, and nothing is left. */
#include "sharing.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

FileName name_of_file(int file) {
    struct stat facts = {0};
    fstat(file, &facts);
    return (FileName){getpid(), file, facts.st_ino % (1U << INODE_BITS)};
}

int open_theirs(int pid, int number) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, number);
    struct stat facts; /* the number may stand for a pipe or a terminal by now */
    return !stat(path, &facts) && S_ISREG(facts.st_mode) ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

/* -1 if its process has ended, or has closed it. */
int open_named(FileName name) {
    int file = open_theirs(name.pid, name.number);
    if (file < 0 || name_of_file(file).inode == name.inode) return file;
    close(file);
    return -1;
}

static Status write_terms(int file, const Terms *terms) {
    if (pwrite(file, terms, sizeof *terms, 0) == sizeof *terms) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_IPC_ERROR, "the host cannot make a file in memory: %m");
}

Status terms_publish(const Terms *terms, int *file) {
    int made = memfd_create("ascendbench-ipc-key", MFD_CLOEXEC);
    Status status = write_terms(made, terms);
    if (!status) *file = made;
    if (status && made >= 0) close(made);
    return status;
}

Status terms_allow(int file, const int32_t *pids, size_t count) {
    Terms terms;
    if (pread(file, &terms, sizeof terms, 0) != sizeof terms) return fail(ACL_ERROR_RT_IPC_ERROR, "the export is lost");
    REQUIRE_RT(count <= (size_t)(MAX_IMPORTERS - terms.importer_count));
    for (size_t i = 0; i < count; i++) terms.importers[terms.importer_count++] = pids[i];
    return write_terms(file, &terms);
}

static Status check_terms(const Terms *terms, Device *device, bool enable_peer_access) {
    bool listed = terms->open_to_all;
    for (int i = 0; i < terms->importer_count; i++) listed |= terms->importers[i] == getpid();
    if (!listed) return fail(ACL_ERROR_RT_NO_PERMISSION, "process %d is not on the exporter's whitelist", getpid());
    if (terms->home == device->id) return ACL_SUCCESS;
    if (machine.ddr && !terms->p2p)
        return fail(ACL_ERROR_RT_PARAM_INVALID, "on this SoC, memory for another device needs a _P2P policy");
    if (enable_peer_access) device->peers |= 1ULL << terms->home;
    if (device->peers >> terms->home & 1) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_PARAM_INVALID, "peer access from device %d to %d is not enabled", device->id, terms->home);
}

/* This process counts as an importer until it closes `file`. */
Status terms_accept(FileName name, Device *device, bool enable_peer_access, Terms *terms, int *file) {
    *file = open_named(name);
    bool found = *file >= 0 && pread(*file, terms, sizeof *terms, 0) == sizeof *terms;
    Status status = found ? check_terms(terms, device, enable_peer_access)
                          : fail(ACL_ERROR_RT_IPC_ERROR, "no live process exports this memory");
    if (!status) fcntl(*file, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    if (status && *file >= 0) close(*file);
    return status;
}

bool has_importers(int terms_file) {
    struct flock importer = {.l_type = F_WRLCK};
    return !fcntl(terms_file, F_OFD_GETLK, &importer) && importer.l_type != F_UNLCK;
}

/* Maps what another process exported: at `address`, or anywhere if that is NULL. */
Status map_shared(void *address, int data_file, const Terms *terms, const Device *device, char **out) {
    bool stale = fault_amount("stale-share", device->id);
    int flags = (stale ? MAP_PRIVATE : MAP_SHARED) | (address ? MAP_FIXED : 0);
    char *start = mmap(address, terms->size, READ_WRITE, flags, data_file, (off_t)terms->offset);
    if (start == MAP_FAILED) return fail(ACL_ERROR_RT_IPC_ERROR, "the exporter's memory cannot be mapped");
    for (size_t at = 0; stale && at < terms->size; at += PAGE)
        *(volatile char *)(start + at) = start[at]; /* a private page follows the file until it is written */
    *out = start;
    return ACL_SUCCESS;
}
