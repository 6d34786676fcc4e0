/* The counters of a process's IPC events lie in one file, since torch_npu makes an event for each tensor that it shares.
 * A place in the file is never used again, so a stale handle cannot name a new event.
 */
#include "event_counters.h"
#include "sharing.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SLOT_BYTES 32 /* it divides every page size, so no slot lies in two pages */
_Static_assert(sizeof(Counts) <= SLOT_BYTES, "the counts must fit in a slot");

typedef struct {
    FileName file;
    size_t offset;
} Place;

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static void unmap_counters(void *counters) {
    char *counts = (char *)((EventCounters *)counters)->counts;
    munmap(counts - (uintptr_t)counts % page_size(), page_size());
}

static Status map_counters(int file, Place place, EventCounters **out) {
    size_t within = place.offset % page_size();
    char *page = mmap(NULL, page_size(), READ_WRITE, MAP_SHARED, file, (off_t)(place.offset - within));
    if (page == MAP_FAILED) return fail(ACL_ERROR_RT_NO_EVENT_RESOURCE, "the host cannot map an IPC event: %m");
    *out = shared_new(sizeof **out, unmap_counters);
    (*out)->counts = (Counts *)(page + within);
    memcpy((*out)->handle.bytes, &place, sizeof place);
    return ACL_SUCCESS;
}

Status counters_new(EventCounters **out) {
    static int file = -1;
    static size_t size;
    if (file < 0) file = memfd_create("ascendbench-ipc-events", MFD_CLOEXEC);
    if (ftruncate(file, (off_t)(size + SLOT_BYTES)))
        return fail(ACL_ERROR_RT_NO_EVENT_RESOURCE, "the host cannot make a file in memory: %m");
    size += SLOT_BYTES;
    return map_counters(file, (Place){name_of_file(file), size - SLOT_BYTES}, out);
}

Status counters_open(EventHandle handle, EventCounters **out) {
    Place place;
    struct stat facts;
    memcpy(&place, handle.bytes, sizeof place);
    int file = open_named(place.file);
    bool found = file >= 0 && !fstat(file, &facts) && place.offset % SLOT_BYTES == 0 && place.offset < (size_t)facts.st_size;
    Status status = found ? map_counters(file, place, out) : fail(ACL_ERROR_RT_IPC_ERROR, "no live process has that event");
    if (file >= 0) close(file);
    if (status || !(*out)->counts->destroyed) return status;
    shared_drop(*out);
    return fail(ACL_ERROR_RT_IPC_ERROR, "the event's maker has destroyed it");
}
