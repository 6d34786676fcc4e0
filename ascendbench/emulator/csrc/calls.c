/* The lock, and the record of calls: counting them, and failing the ones that were asked to fail. */
#include "emulator.h"

#include <stdio.h>
#include <string.h>

#define MAX_FAILURES 16
#define HISTORY 65536

pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int depth; /* one of CANN's functions may be built on another */

int lock_take(void) { return depth++ ? 0 : pthread_mutex_lock(&big_lock); }

void lock_give(int *unused) {
    (void)unused;
    if (!--depth) pthread_mutex_unlock(&big_lock);
}

int lock_drop(void) {
    int before = depth;
    depth = 0;
    pthread_mutex_unlock(&big_lock);
    return before;
}

void lock_retake(int *before) {
    pthread_mutex_lock(&big_lock);
    depth = *before;
}

static Counter *counters;
static const char *history[HISTORY];
static uint64_t total;
static struct {
    char function[64]; /* empty for any */
    uint64_t nth, left;
    Status status;
} failures[MAX_FAILURES];
static int planned;

/* failing_calls.py looks for this file, to tell the user of a failure that never happened. */
static void record_failure(const char *function, uint64_t nth) {
    char fact[80];
    snprintf(fact, sizeof fact, "failed-%s", function);
    state_create(fact, (int)nth);
}

Status call_begin(Counter *counter) {
    if (depth > 1) return ACL_SUCCESS;
    if (!counter->calls++) {
        counter->next = counters;
        counters = counter;
    }
    history[total++ % HISTORY] = counter->name;
    Status status = ACL_SUCCESS;
    for (int i = planned - 1; i >= 0; i--) {
        if ((*failures[i].function && strcmp(failures[i].function, counter->name)) || --failures[i].left) continue;
        status = fail(failures[i].status, "this call of %s was asked to fail", counter->name);
        record_failure(counter->name, failures[i].nth);
        failures[i] = failures[--planned];
    }
    return status;
}

void plan_failure(const char *function, uint64_t nth, Status status) {
    if (planned == MAX_FAILURES || !nth) return;
    strncpy(failures[planned].function, function, sizeof failures->function - 1);
    failures[planned].nth = failures[planned].left = nth;
    failures[planned++].status = status;
}

/* With no function, forgets the failures that have not happened yet. */
API void ascendbenchEmulatorFail(const char *function, uint64_t nth, Status status) {
    LOCKED;
    if (function)
        plan_failure(function, nth, status);
    else
        planned = 0;
}

/* The name of the index-th function that has been called at all; NULL past the last. */
API const char *ascendbenchEmulatorCounter(int32_t index, uint64_t *calls) {
    LOCKED;
    const Counter *counter = counters;
    while (counter && index--) counter = counter->next;
    if (!counter) return NULL;
    *calls = counter->calls;
    return counter->name;
}

/* The name of the process's index-th call; NULL if it is yet to come, or too long ago. */
API const char *ascendbenchEmulatorCall(uint64_t index) {
    LOCKED;
    return index < total && total - index <= HISTORY ? history[index % HISTORY] : NULL;
}
