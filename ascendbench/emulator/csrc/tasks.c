/* Running queued work: a thread per stream, and the modelled clock.
 *
 * On the modelled clock the host and each stream keep their own time. Launching work advances the host's. A task starts
 * when it has been launched and its stream is free, and synchronising moves the host up to the stream.
 */
#include "emulator.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

/* A held stream takes no more tasks than a hardware queue does; launching then blocks. */
#define QUEUE_DEPTH 2048

double host_clock;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static int python_tasks;

/* Present only inside a Python process. */
extern int PyGILState_Check(void) __attribute__((weak));
extern void *PyEval_SaveThread(void) __attribute__((weak));
extern void PyEval_RestoreThread(void *) __attribute__((weak));

static bool needs_python(const Task *task) { return task->kind == TASK_OPERATOR || task->kind == TASK_CONVERT; }

Mark *mark_hold(Mark *mark) {
    if (mark) mark->references++;
    return mark;
}

void mark_drop(Mark *mark) {
    if (mark && !--mark->references) free(mark);
}

/* False on time-out. Some torch_npu calls wait while holding the GIL, which queued arithmetic needs: lend it then. */
bool await_progress(bool (*done)(const void *), const void *subject, int32_t timeout_ms) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    long long nanoseconds = limit.tv_nsec + (timeout_ms > 0 ? timeout_ms * 1000000LL : 0);
    limit.tv_sec += nanoseconds / 1000000000;
    limit.tv_nsec = nanoseconds % 1000000000;
    void *python_thread = NULL;
    int expired = 0;
    while (!done(subject) && !expired) {
        if (python_tasks && !python_thread && PyGILState_Check && PyGILState_Check()) python_thread = PyEval_SaveThread();
        expired = timeout_ms < 0 ? pthread_cond_wait(&progress, &big_lock)
                                 : pthread_cond_timedwait(&progress, &big_lock, &limit);
    }
    bool finished = done(subject);
    if (python_thread) {
        pthread_mutex_unlock(&big_lock);
        PyEval_RestoreThread(python_thread);
        pthread_mutex_lock(&big_lock);
    }
    return finished;
}

static void reach(Mark *mark, const Stream *stream) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    mark->seconds = setting("modelled") ? stream->clock : (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
    mark->reached = true;
}

static void run_event_task(Stream *stream, const Task *task) {
    Mark *mark = task->event.mark, *latch = task->event.latch;
    if (task->kind == TASK_RECORD) {
        reach(mark, stream);
        if (latch) reach(latch, stream);
    } else if (task->kind == TASK_RESET) {
        mark->reached = false;
    } else {
        while (!mark->reached) pthread_cond_wait(&progress, &big_lock);
        if (setting("modelled")) stream->clock = fmax(stream->clock, mark->seconds);
    }
    mark_drop(mark);
    mark_drop(latch);
}

static void run_work(Stream *stream, const Task *task) {
    before_work(stream->device);
    if (stream->error || stream->device->lost) return; /* a stream stops at its first failure */
    if (needs_python(task))
        stream->error = run_in_python(task);
    else
        run_copy(stream->device, task);
    stream->clock += task->cost;
}

static void *serve(void *argument) {
    Stream *stream = argument;
    LOCKED;
    for (;;) {
        Task *task = stream->tasks.head;
        if (!task && stream->destroyed) break;
        if (!task) {
            pthread_cond_wait(&stream->has_work, &big_lock);
            continue;
        }
        stream->clock = fmax(stream->clock, task->submitted);
        if (task->kind >= TASK_RECORD)
            run_event_task(stream, task);
        else
            run_work(stream, task);
        python_tasks -= needs_python(task);
        stream->tasks.head = task->next;
        stream->tasks.length--;
        /* Waking waiters after every task would make them compete with the work being timed. */
        if (!task->next || task->kind >= TASK_RECORD) pthread_cond_broadcast(&progress);
        free(task);
    }
    free(stream);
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

static void append(TaskList *list, Task task) {
    Task *copy = malloc(sizeof *copy);
    if (!copy) abort();
    *copy = task;
    copy->next = NULL;
    *(list->head ? &list->tail->next : &list->head) = copy;
    list->tail = copy;
    list->length++;
}

static bool has_room(const void *subject) {
    const TaskList *tasks = &((const Stream *)subject)->tasks;
    return tasks->length < QUEUE_DEPTH || tasks->head->kind != TASK_WAIT;
}

Status enqueue(Stream *stream, Task task) {
    if (stream->capture) {
        append(&stream->capture->tasks, task);
        return ACL_SUCCESS;
    }
    if (!stream->started) TRY(start_thread(stream));
    if (!has_room(stream)) await_progress(has_room, stream, -1);
    task.submitted = host_clock;
    append(&stream->tasks, task);
    if (needs_python(&task) && !python_tasks++) pthread_cond_broadcast(&progress);
    pthread_cond_signal(&stream->has_work);
    return ACL_SUCCESS;
}

Status submit(Stream *stream, Task task) {
    host_clock += setting("launch") * 1e-6;
    return enqueue(stream, task);
}
