/* Events. Waiting means "for the latest record", except for one kind: an event from aclrtCreateEventWithFlag with
 * ACL_EVENT_SYNC is a latch, which a stream can wait on before it is recorded and which stays set until it is reset.
 */
#include "emulator.h"

#include <math.h>
#include <stdlib.h>

enum { ACL_EVENT_SYNC = 1, ACL_EVENT_TIME_LINE = 8 };

typedef struct {
    Device *device;
    uint32_t flags;
    Mark *latest, *latch;
} Event;

static Mark *mark_new(void) {
    Mark *mark = calloc(1, sizeof *mark);
    if (!mark) abort();
    return mark_hold(mark);
}

static Status create(Event **out, uint32_t flags, bool latched) {
    LOCKED;
    Device *device;
    REQUIRE(out);
    TRY(device_current(&device));
    *out = handle_new(EVENTS, sizeof **out);
    **out = (Event){.device = device, .flags = flags, .latch = latched ? mark_new() : NULL};
    return ACL_SUCCESS;
}

API Status aclrtCreateEvent(Event **out) { return create(out, ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE, false); }

API Status aclrtCreateEventWithFlag(Event **out, uint32_t flags) { return create(out, flags, flags & ACL_EVENT_SYNC); }

API Status aclrtCreateEventExWithFlag(Event **out, uint32_t flags) { return create(out, flags, false); }

API Status aclrtDestroyEvent(Event *event) {
    LOCKED;
    TRY(handle_check(EVENTS, event));
    handle_forget(EVENTS, event);
    mark_drop(event->latest);
    mark_drop(event->latch);
    free(event);
    return ACL_SUCCESS;
}

static Status check_pair(const Event *event, Stream **stream) {
    TRY(handle_check(EVENTS, event));
    TRY(stream_resolve(stream));
    if ((*stream)->capture) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "events inside a graph are not emulated");
    return ACL_SUCCESS;
}

API Status aclrtRecordEvent(Event *event, Stream *stream) {
    LOCKED;
    TRY(check_pair(event, &stream));
    if (event->device != stream->device) return fail(ACL_ERROR_RT_STREAM_CONTEXT, "the event is another device's");
    mark_drop(event->latest);
    event->latest = mark_new();
    return enqueue(stream, (Task){.kind = TASK_RECORD, .event = {mark_hold(event->latest), mark_hold(event->latch)}});
}

API Status aclrtStreamWaitEvent(Stream *stream, Event *event) {
    LOCKED;
    TRY(check_pair(event, &stream));
    if (!(event->flags & ACL_EVENT_SYNC)) return fail(ACL_ERROR_RT_PARAM_INVALID, "the event lacks ACL_EVENT_SYNC");
    Mark *mark = event->latch ? event->latch : event->latest;
    return mark ? enqueue(stream, (Task){.kind = TASK_WAIT, .event = {mark_hold(mark), NULL}}) : ACL_SUCCESS;
}

API Status aclrtResetEvent(Event *event, Stream *stream) {
    LOCKED;
    TRY(check_pair(event, &stream));
    if (!event->latch) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this kind of event cannot be reset");
    return enqueue(stream, (Task){.kind = TASK_RESET, .event = {mark_hold(event->latch), NULL}});
}

static bool reached(const void *mark) { return !mark || ((const Mark *)mark)->reached; }

API Status aclrtQueryEventStatus(Event *event, int32_t *complete) {
    LOCKED;
    REQUIRE(complete);
    TRY(handle_check(EVENTS, event));
    *complete = reached(event->latest);
    return check_alive(event->device);
}

API Status aclrtSynchronizeEventWithTimeout(Event *event, int32_t timeout_ms) {
    LOCKED;
    TRY(handle_check(EVENTS, event));
    Device *device = event->device;
    Mark *mark = mark_hold(event->latest);
    bool finished = await_progress(reached, mark, timeout_ms);
    if (finished && mark && setting("modelled")) host_clock = fmax(host_clock, mark->seconds);
    mark_drop(mark);
    if (!finished) return fail(ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "the event is not reached after %d ms", timeout_ms);
    return check_alive(device);
}

API Status aclrtSynchronizeEvent(Event *event) { return aclrtSynchronizeEventWithTimeout(event, -1); }

API Status aclrtEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    LOCKED;
    REQUIRE(milliseconds);
    TRY(handle_check(EVENTS, start));
    TRY(handle_check(EVENTS, end));
    if (!start->latest || !end->latest) return fail(ACL_ERROR_RT_INTERNAL_ERROR, "an event was never recorded");
    if (!(start->flags & end->flags & ACL_EVENT_TIME_LINE) || !start->latest->reached || !end->latest->reached)
        return fail(ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "an event has no timestamp");
    *milliseconds = (float)((end->latest->seconds - start->latest->seconds) * 1e3);
    return ACL_SUCCESS;
}
