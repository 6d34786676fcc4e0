/* Events. Waiting means "for the latest record", except for one kind: an event from aclrtCreateEventWithFlag with
 * ACL_EVENT_SYNC is a latch, which a stream can wait on before it is recorded and which stays set until it is reset.
 */
#include "../emulator.h"

#include <math.h>

typedef struct {
    Device *device;
    uint32_t flags;
    bool counted; /* against the device's limit */
    Mark *latest, *latch;
    bool holding;                    /* a stream waits on the latch, and only the host can let it go */
    double held_real, held_modelled; /* when that began, on each clock */
} Event;

static uint32_t wait_seconds; /* 0 for no limit */

static Mark *mark_new(void) { return shared_new(sizeof(Mark), NULL); }

static Status create(Event **out, uint32_t flags, bool latched, bool counted) {
    Device *device;
    REQUIRE(out);
    if (flags & ACL_EVENT_IPC) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "IPC events are not emulated");
    TRY(device_current(&device));
    if (counted && device->events >= machine.max_events)
        return fail(ACL_ERROR_RT_NO_EVENT_RESOURCE, "a device has at most %.0f events", machine.max_events);
    device->events += counted;
    *out = handle_new(EVENTS, sizeof **out);
    **out = (Event){.device = device, .flags = flags, .counted = counted, .latch = latched ? mark_new() : NULL};
    return ACL_SUCCESS;
}

API Status aclrtCreateEvent(Event **out) {
    CANN_CALL;
    return create(out, ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE, false, true);
}

API Status aclrtCreateEventWithFlag(Event **out, uint32_t flags) {
    CANN_CALL;
    return create(out, flags, flags & ACL_EVENT_SYNC, true);
}

API Status aclrtCreateEventExWithFlag(Event **out, uint32_t flags) {
    CANN_CALL;
    return create(out, flags, false, false);
}

static void destroy_if_on(void *handle, void *device) {
    Event *event = handle;
    if (event->device != device) return;
    event->device->events -= event->counted;
    shared_drop(event->latest);
    shared_drop(event->latch);
    handle_free(EVENTS, event);
}

void destroy_device_events(Device *device) { handle_each(EVENTS, destroy_if_on, device); }

API Status aclrtDestroyEvent(Event *event) {
    CANN_CALL;
    TRY(handle_check(EVENTS, event));
    destroy_if_on(event, event->device);
    return ACL_SUCCESS;
}

static bool reached(const void *mark) { return !mark || ((const Mark *)mark)->reached; }

static Status run_record(Stream *stream, const Task *task) {
    Mark now = {true, stream->error, machine.modelled ? stream->clock : real_seconds()};
    for (int i = 0; i < 2; i++)
        if (task->shared[i]) *(Mark *)task->shared[i] = now;
    return ACL_SUCCESS;
}

static Status run_wait(Stream *stream, const Task *task) {
    const Mark *mark = task->shared[0];
    if (!await_progress(reached, mark, wait_seconds ? wait_seconds * 1000LL : -1))
        return fail(ACL_ERROR_RT_WAIT_TIMEOUT, "a stream waited more than %u s for an event", wait_seconds);
    if (machine.modelled) stream->clock = fmax(stream->clock, mark->seconds);
    return ACL_SUCCESS;
}

static Status run_reset(Stream *stream, const Task *task) {
    (void)stream;
    ((Mark *)task->shared[0])->reached = false;
    return ACL_SUCCESS;
}

static Status check_pair(const Event *event, Stream **stream) {
    TRY(handle_check(EVENTS, event));
    TRY(stream_resolve(stream));
    if ((*stream)->capture) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "events inside a graph are not emulated");
    return ACL_SUCCESS;
}

/* The modelled clock leaves out what the host does between calls. But a program that holds a stream for a second expects
 * its events to show that second, so the host's modelled time catches up when it lets go.
 */
static void begin_hold(Event *event) {
    if (!event->latch || event->holding || reached(event->latch) || !reached(event->latest)) return;
    event->holding = true;
    event->held_real = real_seconds();
    event->held_modelled = host_clock;
}

static void end_hold(Event *event) {
    if (event->holding) host_clock = fmax(host_clock, event->held_modelled + real_seconds() - event->held_real);
    event->holding = false;
}

API Status aclrtRecordEvent(Event *event, Stream *stream) {
    CANN_CALL;
    TRY(check_pair(event, &stream));
    if (event->device != stream->device) return fail(ACL_ERROR_RT_STREAM_CONTEXT, "the event is another device's");
    end_hold(event);
    Mark *mark = mark_new();
    Status status = enqueue(stream, (Task){.kind = EVENT_CHANGE, .run = run_record, .shared = {mark, event->latch}});
    shared_drop(status ? mark : event->latest);
    if (!status) event->latest = mark;
    return status;
}

API Status aclrtStreamWaitEvent(Stream *stream, Event *event) {
    CANN_CALL;
    TRY(check_pair(event, &stream));
    if (!(event->flags & ACL_EVENT_SYNC)) return fail(ACL_ERROR_RT_PARAM_INVALID, "the event lacks ACL_EVENT_SYNC");
    begin_hold(event);
    Mark *mark = shared_hold(event->latch ? event->latch : event->latest);
    Status status = mark ? enqueue(stream, (Task){.kind = EVENT_WAIT, .run = run_wait, .shared = {mark}}) : ACL_SUCCESS;
    shared_drop(mark);
    return status;
}

API Status aclrtResetEvent(Event *event, Stream *stream) {
    CANN_CALL;
    TRY(check_pair(event, &stream));
    if (!event->latch) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this kind of event cannot be reset");
    return enqueue(stream, (Task){.kind = EVENT_CHANGE, .run = run_reset, .shared = {event->latch}});
}

API Status aclrtQueryEventStatus(Event *event, int32_t *complete) {
    CANN_CALL;
    REQUIRE(complete);
    TRY(handle_check(EVENTS, event));
    *complete = reached(event->latest);
    return check_alive(event->device);
}

API Status aclrtSynchronizeEventWithTimeout(Event *event, int32_t timeout_ms) {
    CANN_CALL;
    REQUIRE_RT(timeout_ms == -1 || timeout_ms > 0);
    TRY(handle_check(EVENTS, event));
    Device *device = event->device;
    Mark *mark = shared_hold(event->latest);
    bool finished = await_progress(reached, mark, timeout_ms);
    Status error = mark ? mark->error : ACL_SUCCESS;
    if (finished && mark && machine.modelled) host_clock = fmax(host_clock, mark->seconds);
    shared_drop(mark);
    if (!finished) return fail(ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "the event is not reached after %d ms", timeout_ms);
    TRY(check_alive(device));
    return error ? fail(error, "a task before the event failed on device %d", device->id) : ACL_SUCCESS;
}

API Status aclrtSynchronizeEvent(Event *event) {
    CANN_CALL;
    return aclrtSynchronizeEventWithTimeout(event, -1);
}

API Status aclrtEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    CANN_CALL;
    REQUIRE(milliseconds);
    TRY(handle_check(EVENTS, start));
    TRY(handle_check(EVENTS, end));
    if (!start->latest || !end->latest) return fail(ACL_ERROR_RT_INTERNAL_ERROR, "an event was never recorded");
    if (!(start->flags & end->flags & ACL_EVENT_TIME_LINE) || !start->latest->reached || !end->latest->reached)
        return fail(ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "an event has no timestamp");
    double seconds = end->latest->seconds - start->latest->seconds;
    *milliseconds = (float)(seconds * 1e3 / slowdown("bad-clock", end->device->id));
    return ACL_SUCCESS;
}

API Status aclrtSetOpWaitTimeout(uint32_t seconds) {
    CANN_CALL;
    if (machine.ddr) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this SoC cannot limit a wait");
    wait_seconds = seconds;
    return ACL_SUCCESS;
}
