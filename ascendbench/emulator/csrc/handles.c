/* The sets of live objects. */
#include "emulator.h"

#include <search.h>
#include <stdlib.h>

/* So many freed objects keep their addresses, so that a stale handle is not taken for a new object's. */
#define QUARANTINE 4096

static const char *const names[HANDLE_KINDS] = {
    "context", "stream", "event", "graph", "device allocation", "host allocation", "IPC handle", "binary file",
    "binary", "function", "kernel argument list", "address range", "physical allocation", "data buffer",
    "tensor descriptor", "model", "model description", "dataset", "communicator",
};
static void *live[HANDLE_KINDS];
static uint64_t counts[HANDLE_KINDS];
static const void *last_checked[HANDLE_KINDS];

static int by_address(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *handle_new(HandleKind kind, size_t size) {
    void *handle = checked(calloc(1, size));
    checked(tsearch(handle, &live[kind], by_address));
    counts[kind]++;
    return handle;
}

bool handle_is_live(HandleKind kind, const void *handle) {
    if (!handle || (handle != last_checked[kind] && !tfind(handle, &live[kind], by_address))) return false;
    last_checked[kind] = handle;
    return true;
}

Status handle_check(HandleKind kind, const void *handle) {
    if (handle_is_live(kind, handle)) return ACL_SUCCESS;
    Status status = kind < DATA_BUFFERS ? ACL_ERROR_RT_INVALID_HANDLE : ACL_ERROR_INVALID_PARAM;
    return fail(status, "%p is not a live %s", handle, names[kind]);
}

void handle_forget(HandleKind kind, const void *handle) {
    tdelete(handle, &live[kind], by_address);
    last_checked[kind] = NULL;
    counts[kind]--;
}

void handle_retire(void *handle) {
    static void *retired[QUARANTINE];
    static size_t next;
    free(retired[next]);
    retired[next] = handle;
    next = (next + 1) % QUARANTINE;
}

void handle_free(HandleKind kind, void *handle) {
    handle_forget(kind, handle);
    handle_retire(handle);
}

static void **listing;

static void list(const void *node, VISIT order, int depth) {
    (void)depth;
    if (order == postorder || order == leaf) *listing++ = *(void *const *)node;
}

/* Ends with NULL. */
static void **snapshot(HandleKind kind) {
    void **handles = listing = checked(calloc(counts[kind] + 1, sizeof *handles));
    twalk(live[kind], list);
    return handles;
}

void *handle_find(HandleKind kind, bool (*matches)(const void *, const void *), const void *key) {
    void **handles = snapshot(kind), **each = handles;
    while (*each && !matches(*each, key)) each++;
    void *found = *each;
    free(handles);
    return found;
}

/* `visit` may free objects. */
void handle_each(HandleKind kind, void (*visit)(void *, void *), void *argument) {
    void **handles = snapshot(kind);
    for (void **each = handles; *each; each++)
        if (handle_is_live(kind, *each)) visit(*each, argument);
    free(handles);
}

/* The name of a kind of object; NULL past the last. */
API const char *ascendbenchEmulatorLive(int32_t kind, uint64_t *count) {
    LOCKED;
    if (kind < 0 || kind >= HANDLE_KINDS) return NULL;
    *count = counts[kind];
    return names[kind];
}
