/* Which processes have a device open, and how much of its memory each holds.
 *
 * A process locks a range of the device's file: it starts at a place given by the pid, and is one byte longer than the
 * memory in use. The kernel drops the lock when the process ends, however it does.
 */
#include "../emulator.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define PID_SHIFT 38
#define MAX_PROCESSES 256

static int open_users(int id, int flags) {
    char path[PATH_MAX];
    return state_path(path, sizeof path, "users", id) ? open(path, O_RDWR | O_CLOEXEC | flags, 0600) : -1;
}

void usage_join(Device *device) {
    device->presence = open_users(device->id, O_CREAT);
    usage_publish(device);
}

void usage_publish(const Device *device) {
    if (device->presence < 0) return;
    off_t start = (off_t)getpid() << PID_SHIFT, length = 1 + (off_t)device->used;
    fcntl(device->presence, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = start, .l_len = length});
    fcntl(device->presence, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_start = start + length});
}

void usage_leave(Device *device) {
    if (device->presence >= 0) close(device->presence);
    device->presence = -1;
    device->used = 0;
}

/* A query gives any one lock in a range, so look on both sides of it. It never gives the asker's own. */
static int list_locks(int file, off_t from, off_t to, dcmi_proc_mem_info *out, int capacity) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = from, .l_len = to - from};
    if (from >= to || !capacity || fcntl(file, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK) return 0;
    *out = (dcmi_proc_mem_info){(int32_t)(lock.l_start >> PID_SHIFT), lock.l_len - 1};
    int count = 1 + list_locks(file, from, lock.l_start, out + 1, capacity - 1);
    return count + list_locks(file, lock.l_start + (1LL << PID_SHIFT), to, out + count, capacity - count);
}

int usage_list(int id, dcmi_proc_mem_info *processes, int capacity) {
    int file = open_users(id, 0);
    if (file < 0) return 0;
    int count = list_locks(file, 0, INT64_MAX, processes, capacity);
    close(file);
    return count;
}

size_t usage_total(const Device *device) {
    dcmi_proc_mem_info others[MAX_PROCESSES];
    size_t total = device->used;
    int count = device->presence < 0 ? 0 : list_locks(device->presence, 0, INT64_MAX, others, MAX_PROCESSES);
    while (count--) total += others[count].proc_mem_usage;
    return total;
}
