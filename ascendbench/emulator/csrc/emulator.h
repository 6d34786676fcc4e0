/* Shared by the emulator's files. Only functions marked API leave the library. */
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define API __attribute__((visibility("default")))
#define MAX_DEVICES 64
#define MAX_RANK 16

typedef int32_t Status;
enum {
    ACL_SUCCESS = 0,
    ACL_ERROR_INVALID_PARAM = 100000,
    ACL_ERROR_REPEAT_INITIALIZE = 100002,
    ACL_ERROR_INVALID_FILE = 100003,
    ACL_ERROR_REPEAT_FINALIZE = 100037,
    ACL_ERROR_RT_PARAM_INVALID = 107000,
    ACL_ERROR_RT_INVALID_DEVICEID = 107001,
    ACL_ERROR_RT_CONTEXT_NULL = 107002,
    ACL_ERROR_RT_STREAM_CONTEXT = 107003,
    ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID = 107006,
    ACL_ERROR_RT_INVALID_HANDLE = 107017,
    ACL_ERROR_RT_STREAM_CAPTURED = 107027,
    ACL_ERROR_RT_STREAM_NOT_CAPTURED = 107029,
    ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
    ACL_ERROR_RT_NO_DEVICE = 207004,
    ACL_ERROR_RT_RESOURCE_ALLOC_FAIL = 207005,
    ACL_ERROR_RT_INTERNAL_ERROR = 507000,
    ACL_ERROR_RT_LOST_HEARTBEAT = 507010,
    ACL_ERROR_RT_AICORE_EXCEPTION = 507015,
    ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046,
    ACL_ERROR_RT_EVENT_SYNC_TIMEOUT = 507047,
};

#define TRY(call) do { Status status_ = (call); if (status_) return status_; } while (0)
#define REQUIRE(condition) \
    do { \
        if (!(condition)) return fail(ACL_ERROR_INVALID_PARAM, "%s needs %s", __func__, #condition); \
    } while (0)

/* One lock guards all state. LOCKED holds it to the end of the enclosing block. */
extern pthread_mutex_t big_lock;
static inline void unlock_on_exit(int *unused) { (void)unused; pthread_mutex_unlock(&big_lock); }
#define LOCKED __attribute__((cleanup(unlock_on_exit), unused)) int held_ = pthread_mutex_lock(&big_lock)

/* A point in a stream's work: what an event stands for between one record and the next. */
typedef struct {
    int references;
    bool reached;
    double seconds;
} Mark;

typedef struct {
    void *data;
    int64_t dtype, rank, shape[MAX_RANK], strides[MAX_RANK];
} Tensor;

typedef enum { TASK_COPY, TASK_FILL, TASK_CONVERT, TASK_OPERATOR, TASK_RECORD, TASK_WAIT, TASK_RESET } TaskKind;

typedef struct Task {
    struct Task *next;
    TaskKind kind;
    double cost, submitted; /* on the modelled clock */
    union {
        struct { void *to; const void *from; size_t count; } copy;
        struct { void *to; int value; size_t count; } fill;
        struct { Tensor to, from; } convert;
        struct { uint64_t token; } operator;
        struct { Mark *mark, *latch; } event;
    };
} Task;

typedef struct {
    Task *head, *tail;
    int length;
} TaskList;

typedef struct Graph {
    struct Device *device;
    uint32_t id;
    TaskList tasks;
} Graph;

typedef struct Stream {
    struct Stream *next;
    struct Device *device;
    TaskList tasks;
    Graph *capture;
    pthread_cond_t has_work;
    bool started, destroyed;
    double clock;
    Status error; /* of a task; reported at the next synchronise */
} Stream;

/* Its address is the handle of the device's default context. */
typedef struct Device {
    int id; /* logic id */
    int users;
    size_t used;
    uint64_t peers; /* bit per logic id that this device may access */
    uint64_t tasks_run, large_copies;
    bool lost;
    Stream *streams, *default_stream;
} Device;

/* settings.c: the machine that the environment describes */
const char *setting_text(const char *key);
double setting(const char *key);
double fault_amount(const char *kind, int device);
bool state_path(char *path, size_t capacity, const char *what, int device);

/* errors.c */
Status fail(Status status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* handles.c: live objects, so that a stale or foreign handle is an error and not a crash */
typedef enum { STREAMS, EVENTS, GRAPHS, HANDLE_KINDS } HandleKind;
void *handle_new(HandleKind kind, size_t size);
Status handle_check(HandleKind kind, const void *handle);
void handle_forget(HandleKind kind, const void *handle);

/* devices.c */
Status device_at(int32_t index, Device **device);
Status device_current(Device **device);

/* memory.c */
typedef struct {
    char *start;
    size_t size;
    Device *device; /* NULL for pinned host memory */
} Block;
const Block *block_of(const void *address);
Status check_span(const void *address, size_t count);
void free_device_memory(Device *device);

/* copies.c */
double copy_cost(const Device *to, const Device *from, size_t count, bool pinned);
void run_copy(Device *device, const Task *task);

/* streams.c */
Status stream_resolve(Stream **stream);
Status stream_synchronize(Stream *stream, int32_t timeout_ms);
Status device_synchronize(Device *device, int32_t timeout_ms);
Stream *stream_new(Device *device);
void stream_destroy(Stream *stream);

/* tasks.c */
extern double host_clock;
Status submit(Stream *stream, Task task);
Status enqueue(Stream *stream, Task task);
bool await_progress(bool (*done)(const void *), const void *subject, int32_t timeout_ms);
Mark *mark_hold(Mark *mark);
void mark_drop(Mark *mark);

/* operators.c */
Status run_in_python(const Task *task);

/* faults.c */
Status check_alive(Device *device);
void before_work(Device *device);
double slowdown(const char *kind, const Device *device);
void maybe_corrupt(Device *device, void *data, size_t count);
