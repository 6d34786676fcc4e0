/* Running queued work: a thread per stream, and the modelled clock.
 *
 * On the modelled clock the host and each stream keep their own time. Launching work advances the host's. A task starts
 * when it has been launched and its stream is free, and synchronising moves the host up to the stream. While the host
 * holds a stream on a latch, its time passes as real time does (events.c).
 */
#include "graphs.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A held stream takes no more tasks than a hardware queue does; launching then blocks. */
#define QUEUE_DEPTH 2048

double host_clock;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static int python_tasks, working, pauses;

/* Present only inside a Python process. */
extern int Py_IsInitialized(void) __attribute__((weak));
extern int PyGILState_Check(void) __attribute__((weak));
extern void *PyEval_SaveThread(void) __attribute__((weak));
extern void PyEval_RestoreThread(void *) __attribute__((weak));

double real_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void announce_progress(void) { pthread_cond_broadcast(&progress); }

/* False on time-out. Some torch_npu calls wait while holding the GIL, which queued arithmetic needs: lend it then. */
bool await_progress(bool (*done)(const void *), const void *subject, int64_t timeout_ms) {
    if (done(subject)) return true;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    long long nanoseconds = limit.tv_nsec + (timeout_ms > 0 ? timeout_ms * 1000000LL : 0);
    limit.tv_sec += nanoseconds / 1000000000;
    limit.tv_nsec = nanoseconds % 1000000000;
    for (int expired = 0; !expired && !done(subject);) {
        void *python_thread = NULL;
        while (!done(subject) && !expired) {
            if (python_tasks && !python_thread && PyGILState_Check && Py_IsInitialized() && PyGILState_Check())
                python_thread = PyEval_SaveThread();
            expired = timeout_ms < 0 ? pthread_cond_wait(&progress, &big_lock)
                                     : pthread_cond_timedwait(&progress, &big_lock, &limit);
        }
        if (python_thread) {
            UNLOCKED;
            PyEval_RestoreThread(python_thread);
        }
    }
    return done(subject);
}

static bool is_zero(const void *count) { return !*(const int *)count; }

/* Returns when no task is in the middle of its work. None starts before resume_streams. */
void pause_streams(void) {
    pauses++;
    await_progress(is_zero, &working, -1);
}

void resume_streams(void) {
    pauses--;
    announce_progress();
}

static Status do_work(Stream *stream, const Task *task) {
    await_progress(is_zero, &pauses, -1);
    before_work(stream->device);
    TRY(check_alive(stream->device));
    working++;
    double earliest_end = real_seconds() + machine.task * 1e-6;
    Status status = task->run(stream, task);
    /* No task on a device is as quick as the host's memcpy of a few bytes, which would look like no work at all. */
    while (!machine.modelled && real_seconds() < earliest_end) continue;
    hold_stuck_bits(stream->device);
    if (!--working && pauses) announce_progress();
    return status;
}

static void run_task(Stream *stream, const Task *task) {
    Context *context = stream->context;
    bool is_work = task->kind <= PYTHON_WORK;
    if (is_work && context->failure) return;
    stream->clock = fmax(stream->clock, task->submitted);
    Status status = is_work ? do_work(stream, task) : task->run(stream, task);
    stream->clock += task->cost * throttle_slowdown(stream->device);
    if (!status || stream->error) return;
    stream->error = status;
    snprintf(stream->reason, sizeof stream->reason, "%.199s", last_message());
    if (context->stops_on_failure) context->failure = status;
}

void task_free(Task *task) {
    shared_drop(task->shared[0]);
    shared_drop(task->shared[1]);
    free(task);
}

static void *serve(void *argument) {
    Stream *stream = argument;
    LOCKED;
    for (Task *task; (task = stream->tasks.head) || !stream->destroyed;) {
        if (!task) {
            pthread_cond_wait(&stream->has_work, &big_lock);
            continue;
        }
        run_task(stream, task);
        python_tasks -= task->kind == PYTHON_WORK;
        stream->tasks.head = task->next;
        stream->tasks.length--;
        /* Waking waiters after every task would make them compete with the work being timed. */
        if (!task->next || task->kind >= EVENT_WAIT) announce_progress();
        task_free(task);
    }
    handle_retire(stream);
    return NULL;
}

static Status start_thread(Stream *stream) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* the program's signals are not for this thread */
    int error = pthread_create(&thread, NULL, serve, stream);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) return fail(ACL_ERROR_RT_RESOURCE_ALLOC_FAIL, "cannot start a thread for the stream");
    pthread_detach(thread);
    stream->started = true;
    return ACL_SUCCESS;
}

void task_append(TaskList *list, Task task) {
    Task *copy = checked(malloc(sizeof *copy));
    *copy = task;
    copy->next = NULL;
    shared_hold(copy->shared[0]);
    shared_hold(copy->shared[1]);
    *(list->head ? &list->tail->next : &list->head) = copy;
    list->tail = copy;
    list->length++;
}

static bool has_room(const void *subject) {
    const TaskList *tasks = &((const Stream *)subject)->tasks;
    return tasks->length < QUEUE_DEPTH || tasks->head->kind != EVENT_WAIT;
}

/* The queue takes references of its own to what the task shares. */
Status enqueue(Stream *stream, Task task) {
    if (keeps_tasks(stream)) return keep_task(stream, task);
    await_progress(has_room, stream, -1);
    return enqueue_without_waiting(stream, task);
}

Status enqueue_without_waiting(Stream *stream, Task task) {
    if (stream->context->failure) return fail(stream->context->failure, "the context stopped at an earlier failure");
    if (!stream->started) TRY(start_thread(stream));
    task.submitted = host_clock;
    task_append(&stream->tasks, task);
    if (task.kind == PYTHON_WORK && !python_tasks++) announce_progress();
    pthread_cond_signal(&stream->has_work);
    return ACL_SUCCESS;
}

Status submit(Stream *stream, Task task) {
    TRY(before_submit(stream));
    host_clock += machine.launch * 1e-6;
    return enqueue(stream, task);
}

/* On the calling thread, without waiting for any stream. */
Status run_now(Task task) {
    Context *context;
    TRY(context_current(&context));
    TRY(check_capture_allows_waiting());
    TRY(before_run_now());
    host_clock += machine.launch * 1e-6 + task.cost;
    return do_work(context->default_stream, &task);
}
