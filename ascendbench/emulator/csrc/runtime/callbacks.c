/* Functions of the host that take their turn on a stream. */
#include "../emulator.h"

/* From the runtime's rt_error_codes.h. */
enum { ACL_ERROR_RT_STREAM_SUBSCRIBE = 107011, ACL_ERROR_RT_STREAM_NO_CB_REG = 107015, ACL_ERROR_RT_REPORT_TIMEOUT = 507012 };

typedef struct {
    void (*function)(void *);
    void *argument;
    bool blocks; /* the stream, until it has returned */
} Callback;

/* A callback whose turn has come, and that waits for the subscribed thread. */
typedef struct Report {
    struct Report *next;
    Callback callback;
    uint64_t thread;
    bool done;
} Report;

static Report *reports;

static Status run_here(Stream *stream, const Task *task) {
    (void)stream;
    const Callback *callback = task->shared[0];
    UNLOCKED;
    callback->function(callback->argument);
    return ACL_SUCCESS;
}

static bool is_done(const void *report) { return ((const Report *)report)->done; }

static Status run_on_subscriber(Stream *stream, const Task *task) {
    Report *report = shared_new(sizeof *report, NULL), **end = &reports;
    *report = (Report){.callback = *(const Callback *)task->shared[0], .thread = task->token};
    (void)stream;
    while (*end) end = &(*end)->next;
    *end = shared_hold(report);
    announce_progress();
    if (report->callback.blocks) await_progress(is_done, report, -1);
    shared_drop(report);
    return ACL_SUCCESS;
}

/* It counts as Python's work, since the function may need the GIL. */
static Status launch(Stream *stream, Callback callback, Status (*run)(Stream *, const Task *)) {
    Callback *kept = shared_new(sizeof *kept, NULL);
    *kept = callback;
    Status status = submit(stream, (Task){.kind = PYTHON_WORK, .run = run, .shared = {kept}, .token = stream->subscriber});
    shared_drop(kept);
    return status;
}

API Status aclrtLaunchHostFunc(Stream *stream, void (*function)(void *), void *argument) {
    CANN_CALL;
    REQUIRE(function);
    TRY(stream_resolve(&stream));
    return launch(stream, (Callback){function, argument, true}, run_here);
}

API Status aclrtLaunchCallback(void (*function)(void *), void *argument, int32_t blocks, Stream *stream) {
    CANN_CALL;
    REQUIRE(function && blocks >= 0 && blocks <= 1);
    TRY(stream_resolve(&stream));
    if (!stream->subscriber) return fail(ACL_ERROR_RT_STREAM_NO_CB_REG, "no thread is subscribed to the stream");
    return launch(stream, (Callback){function, argument, blocks}, run_on_subscriber);
}

API Status aclrtSubscribeReport(uint64_t thread, Stream *stream) {
    CANN_CALL;
    REQUIRE(thread);
    TRY(stream_resolve(&stream));
    if (stream->subscriber) return fail(ACL_ERROR_RT_STREAM_SUBSCRIBE, "a thread is subscribed to the stream already");
    stream->subscriber = thread;
    return ACL_SUCCESS;
}

API Status aclrtUnSubscribeReport(uint64_t thread, Stream *stream) {
    CANN_CALL;
    TRY(stream_resolve(&stream));
    if (stream->subscriber != thread) return fail(ACL_ERROR_RT_STREAM_SUBSCRIBE, "that thread is not subscribed");
    stream->subscriber = 0;
    return ACL_SUCCESS;
}

static Report **next_for_this_thread(void) {
    Report **link = &reports;
    while (*link && (*link)->thread != (uint64_t)pthread_self()) link = &(*link)->next;
    return link;
}

static bool has_report(const void *unused) {
    (void)unused;
    return *next_for_this_thread();
}

API Status aclrtProcessReport(int32_t timeout_ms) {
    CANN_CALL;
    REQUIRE(timeout_ms == -1 || timeout_ms > 0);
    if (!await_progress(has_report, NULL, timeout_ms))
        return fail(ACL_ERROR_RT_REPORT_TIMEOUT, "no callback came in %d ms", timeout_ms);
    Report **link = next_for_this_thread(), *report = *link;
    *link = report->next;
    {
        UNLOCKED;
        report->callback.function(report->callback.argument);
    }
    report->done = true;
    shared_drop(report);
    announce_progress();
    return ACL_SUCCESS;
}
