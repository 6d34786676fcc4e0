/* The sets of live streams, events and graphs. */
#include "emulator.h"

#include <search.h>
#include <stdlib.h>

static void *live[HANDLE_KINDS];
static const char *const names[HANDLE_KINDS] = {"stream", "event", "graph"};

static int by_address(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *handle_new(HandleKind kind, size_t size) {
    void *handle = calloc(1, size);
    if (!handle || !tsearch(handle, &live[kind], by_address)) abort();
    return handle;
}

Status handle_check(HandleKind kind, const void *handle) {
    if (tfind(handle, &live[kind], by_address)) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_INVALID_HANDLE, "%p is not a live %s", handle, names[kind]);
}

void handle_forget(HandleKind kind, const void *handle) { tdelete(handle, &live[kind], by_address); }
