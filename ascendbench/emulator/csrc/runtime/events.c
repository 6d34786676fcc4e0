/* Events. Waiting means "for the latest record", except for one kind: an event from aclrtCreateEventWithFlag with
 * ACL_EVENT_SYNC or ACL_EVENT_EXTERNAL is a latch, which a stream can wait on before it is recorded and which stays set
 * until it is reset.
 */
#include "event_counters.h"
#include "graphs.h"

#include <math.h>

enum { ACL_EVENT_EXTERNAL = 0x20 }; /* a latch that a graph shares with streams outside it */

/* A point in a stream's work: what an event stands for between one record and the next. */
typedef struct {
    bool reached;
    Status error;
    double seconds;
    EventCounters *counters; /* of an IPC event, with the number of this record */
    uint64_t number;
} Mark;

typedef struct {
    Device *device;
    uint32_t flags;
    bool counted; /* against the device's limit */
    Mark *latest, *latch;
    bool holding;                    /* a stream waits on the latch, and only the host can let it go */
    double held_real, held_modelled; /* when that began, on each clock */
    EventCounters *counters;         /* of an IPC event */
    bool opened;                     /* from a handle */
    CapturePoint captured;           /* of its latest record, if that was in a capture */
} Event;

static uint32_t wait_seconds; /* 0 for no limit */

static void finish_mark(void *mark) { shared_drop(((Mark *)mark)->counters); }

static Mark *mark_new(void) { return shared_new(sizeof(Mark), finish_mark); }

static Mark *mark_of_record(Event *event, uint64_t number) {
    Mark *mark = mark_new();
    *mark = (Mark){.counters = shared_hold(event->counters), .number = number};
    return mark;
}

/* Another process may have recorded an IPC event since this one last looked. */
static Mark *latest_of(Event *event) {
    uint64_t recorded = event->counters ? event->counters->counts->recorded : 0;
    if (recorded > (event->latest ? event->latest->number : 0)) {
        shared_drop(event->latest);
        event->latest = mark_of_record(event, recorded);
    }
    return event->latest;
}

static Status create(Event **out, uint32_t flags, bool latched, bool counted) {
    Device *device;
    REQUIRE(out);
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
    REQUIRE(!(flags & ACL_EVENT_IPC));
    return create(out, flags, flags & (ACL_EVENT_SYNC | ACL_EVENT_EXTERNAL), true);
}

/* The SoCs that have IPC events are those that have infinities: the A2 and later. */
static Status check_has_ipc_events(void) {
    if (machine.inf_nan && !machine.cann_8_1) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this SoC or CANN has no IPC events");
}

/* It takes over the reference to `counters`. */
static Status create_for_ipc(Event **out, EventCounters *counters, bool opened) {
    Status status = create(out, ACL_EVENT_IPC, false, false);
    if (status) {
        shared_drop(counters);
        return status;
    }
    (*out)->counters = counters;
    (*out)->opened = opened;
    return ACL_SUCCESS;
}

API Status aclrtCreateEventExWithFlag(Event **out, uint32_t flags) {
    CANN_CALL;
    EventCounters *counters;
    if (!(flags & ACL_EVENT_IPC)) return create(out, flags, false, false);
    TRY(check_has_ipc_events());
    REQUIRE(flags == ACL_EVENT_IPC);
    TRY(counters_new(&counters));
    return create_for_ipc(out, counters, false);
}

API Status aclrtIpcGetEventHandle(Event *event, EventHandle *handle) {
    CANN_CALL;
    REQUIRE(handle);
    TRY(handle_check(EVENTS, event));
    if (!event->counters) return fail(ACL_ERROR_RT_PARAM_INVALID, "the event lacks ACL_EVENT_IPC");
    *handle = event->counters->handle;
    return ACL_SUCCESS;
}

API Status aclrtIpcOpenEventHandle(EventHandle handle, Event **out) {
    CANN_CALL;
    EventCounters *counters;
    TRY(check_has_ipc_events());
    TRY(counters_open(handle, &counters));
    return create_for_ipc(out, counters, true);
}

static void destroy_if_on(void *handle, void *device) {
    Event *event = handle;
    if (event->device != device) return;
    event->device->events -= event->counted;
    shared_drop(event->latest);
    shared_drop(event->latch);
    if (event->counters && !event->opened) event->counters->counts->destroyed = true;
    shared_drop(event->counters);
    handle_free(EVENTS, event);
}

void destroy_device_events(Device *device) { handle_each(EVENTS, destroy_if_on, device); }

API Status aclrtDestroyEvent(Event *event) {
    CANN_CALL;
    TRY(handle_check(EVENTS, event));
    destroy_if_on(event, event->device);
    return ACL_SUCCESS;
}

static bool reached(const void *subject) {
    const Mark *mark = subject;
    return !mark || mark->reached || (mark->counters && mark->counters->counts->reached >= mark->number);
}

/* False on time-out. Another process cannot wake this one, so an IPC event is looked at every millisecond. */
static bool await_mark(const Mark *mark, int64_t timeout_ms) {
    if (!mark || !mark->counters) return await_progress(reached, mark, timeout_ms);
    double limit = timeout_ms < 0 ? INFINITY : real_seconds() + (double)timeout_ms * 1e-3;
    while (!await_progress(reached, mark, 1))
        if (real_seconds() > limit) return false;
    return true;
}

static void raise_to(atomic_ullong *count, unsigned long long value) {
    unsigned long long seen = *count;
    while (seen < value && !atomic_compare_exchange_weak(count, &seen, value)) continue;
}

static Status run_record(Stream *stream, const Task *task) {
    for (int i = 0; i < 2; i++) {
        Mark *mark = task->shared[i];
        if (!mark) continue;
        mark->reached = true;
        mark->error = stream->error;
        mark->seconds = machine.modelled ? stream->clock : real_seconds();
        if (mark->counters) raise_to(&mark->counters->counts->reached, mark->number);
    }
    return ACL_SUCCESS;
}

static Status run_wait(Stream *stream, const Task *task) {
    const Mark *mark = task->shared[0];
    if (!await_mark(mark, wait_seconds ? wait_seconds * 1000LL : -1))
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
    bool capturable = event->latch ? event->flags == ACL_EVENT_EXTERNAL : !event->counters && !event->counted;
    if (capturable || !(*stream)->capture) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a graph takes only external events, and those of "
                                                  "aclrtCreateEventExWithFlag that are not for IPC");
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
    if (stream->capture && event->latch)
        return enqueue(stream, (Task){.kind = EVENT_CHANGE, .run = run_record, .shared = {event->latch}});
    if (stream->capture) {
        event->captured = capture_point(stream);
        return ACL_SUCCESS;
    }
    event->captured.graph_id = 0;
    end_hold(event);
    Mark *mark = mark_of_record(event, event->counters ? ++event->counters->counts->recorded : 0);
    Status status = enqueue(stream, (Task){.kind = EVENT_CHANGE, .run = run_record, .shared = {mark, event->latch}});
    shared_drop(status ? mark : event->latest);
    if (!status) event->latest = mark;
    return status;
}

API Status aclrtStreamWaitEvent(Stream *stream, Event *event) {
    CANN_CALL;
    TRY(check_pair(event, &stream));
    if (!(event->flags & (ACL_EVENT_SYNC | ACL_EVENT_EXTERNAL | ACL_EVENT_IPC)))
        return fail(ACL_ERROR_RT_PARAM_INVALID, "the event lacks ACL_EVENT_SYNC");
    if (is_being_captured(&event->captured)) return capture_wait(stream, &event->captured);
    if (stream->capture && !event->latch && event->latest)
        return fail(ACL_ERROR_RT_CAPTURE_DEPENDENCY, "a graph cannot wait for an event that was recorded outside it");
    if (!stream->capture) begin_hold(event);
    Mark *mark = shared_hold(event->latch ? event->latch : latest_of(event));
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

static Status check_outside_capture(const Event *event) {
    TRY(handle_check(EVENTS, event));
    if (!is_being_captured(&event->captured)) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_EVENT_CAPTURED, "the event is part of a capture, so nothing will reach it now");
}

API Status aclrtQueryEventStatus(Event *event, int32_t *complete) {
    CANN_CALL;
    REQUIRE(complete);
    TRY(check_outside_capture(event));
    *complete = reached(latest_of(event));
    return check_alive(event->device);
}

API Status aclrtSynchronizeEventWithTimeout(Event *event, int32_t timeout_ms) {
    CANN_CALL;
    REQUIRE_RT(timeout_ms == -1 || timeout_ms > 0);
    TRY(check_outside_capture(event));
    Device *device = event->device;
    Mark *mark = shared_hold(latest_of(event));
    bool finished = await_mark(mark, timeout_ms);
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

API Status aclrtEventGetTimestamp(Event *event, uint64_t *microseconds) {
    CANN_CALL;
    REQUIRE(microseconds);
    TRY(handle_check(EVENTS, event));
    if (!(event->flags & ACL_EVENT_TIME_LINE) || !event->latest || !event->latest->reached)
        return fail(ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "the event has no timestamp");
    *microseconds = (uint64_t)(event->latest->seconds * 1e6 / slowdown("bad-clock", event->device->id));
    return ACL_SUCCESS;
}

API Status aclrtSetOpWaitTimeout(uint32_t seconds) {
    CANN_CALL;
    if (machine.ddr) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this SoC cannot limit a wait");
    wait_seconds = seconds;
    return ACL_SUCCESS;
}
