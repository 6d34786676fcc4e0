/* Copies and fills, and what they cost on the modelled clock. */
#include "emulator.h"

#include <math.h>
#include <string.h>

enum { HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, LAST_KIND = 7 };

static Device *owner(const void *address) {
    const Block *block = block_of(address);
    return block ? block->device : NULL;
}

double copy_cost(const Device *to, const Device *from, size_t count, bool pinned) {
    double bytes = (double)count, factor = 1;
    const char *rate = "memory";
    if (to == from) {
        bytes *= 2; /* read and written */
    } else if (to && from) {
        rate = "link";
        factor = fmax(slowdown("slow-link", to), slowdown("slow-link", from));
    } else {
        rate = !pinned ? "pageable" : to ? "h2d" : "d2h";
        factor = slowdown("slow-copy", to ? to : from);
    }
    return factor * fmax(setting("task") * 1e-6, bytes / (setting(rate) * 1e9));
}

/* Called with the lock held; drops it while the bytes move. */
void run_copy(Device *device, const Task *task) {
    pthread_mutex_unlock(&big_lock);
    if (task->kind == TASK_FILL)
        memset(task->fill.to, task->fill.value, task->fill.count);
    else
        memmove(task->copy.to, task->copy.from, task->copy.count);
    pthread_mutex_lock(&big_lock);
    if (task->kind == TASK_COPY) maybe_corrupt(device, task->copy.to, task->copy.count);
}

static Status plan_copy(Task *task, void *to, size_t capacity, const void *from, size_t count, int32_t kind) {
    REQUIRE(to && from && kind >= 0 && kind <= LAST_KIND);
    if (count > capacity) return fail(ACL_ERROR_RT_PARAM_INVALID, "%zu bytes do not fit in %zu", count, capacity);
    TRY(check_span(to, count));
    TRY(check_span(from, count));
    Device *target = owner(to), *source = owner(from);
    if (target) TRY(check_alive(target));
    if (source) TRY(check_alive(source));
    if (target && source && target != source && !(source->peers >> target->id & 1) && !(target->peers >> source->id & 1))
        return fail(ACL_ERROR_RT_PARAM_INVALID, "peer access between %d and %d is not enabled", source->id, target->id);
    double cost = copy_cost(target, source, count, block_of(to) && block_of(from));
    *task = (Task){.kind = TASK_COPY, .cost = cost, .copy = {to, from, count}};
    return ACL_SUCCESS;
}

static Status plan_fill(Task *task, void *to, size_t capacity, int32_t value, size_t count) {
    REQUIRE(block_of(to) && count <= capacity);
    TRY(check_span(to, count));
    *task = (Task){.kind = TASK_FILL, .cost = copy_cost(NULL, NULL, count / 2, true), .fill = {to, value, count}};
    return ACL_SUCCESS;
}

/* On the calling thread, without waiting for any stream. */
static Status run_now(const Task *task) {
    Device *device;
    TRY(device_current(&device));
    before_work(device);
    TRY(check_alive(device));
    run_copy(device, task);
    host_clock += setting("launch") * 1e-6 + task->cost;
    return ACL_SUCCESS;
}

API Status aclrtMemcpy(void *to, size_t capacity, const void *from, size_t count, int32_t kind) {
    LOCKED;
    Task task;
    if (!count) return ACL_SUCCESS;
    TRY(plan_copy(&task, to, capacity, from, count, kind));
    return run_now(&task);
}

API Status aclrtMemcpyAsync(void *to, size_t capacity, const void *from, size_t count, int32_t kind, Stream *stream) {
    LOCKED;
    Task task;
    if (!count) return ACL_SUCCESS;
    TRY(stream_resolve(&stream));
    TRY(plan_copy(&task, to, capacity, from, count, kind));
    if (kind == HOST_TO_HOST) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a host-to-host copy cannot be queued");
    if (kind <= DEVICE_TO_DEVICE && ((owner(to) != NULL) != (kind != DEVICE_TO_HOST) ||
                                     (owner(from) != NULL) != (kind != HOST_TO_DEVICE)))
        return fail(ACL_ERROR_RT_PARAM_INVALID, "the pointers do not match copy kind %d", kind);
    if (block_of(to) && block_of(from)) return submit(stream, task);
    TRY(stream_synchronize(stream, -1)); /* with pageable memory the call returns after the copy */
    return run_now(&task);
}

API Status aclrtMemset(void *to, size_t capacity, int32_t value, size_t count) {
    LOCKED;
    Task task;
    TRY(plan_fill(&task, to, capacity, value, count));
    return run_now(&task);
}

API Status aclrtMemsetAsync(void *to, size_t capacity, int32_t value, size_t count, Stream *stream) {
    LOCKED;
    Task task;
    TRY(stream_resolve(&stream));
    TRY(plan_fill(&task, to, capacity, value, count));
    return submit(stream, task);
}
