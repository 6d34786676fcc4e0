/* Streams: making them, and waiting for them. */
#include "emulator.h"

#include <math.h>
#include <stdlib.h>

Stream *stream_new(Device *device) {
    Stream *stream = handle_new(STREAMS, sizeof *stream);
    pthread_cond_init(&stream->has_work, NULL);
    stream->device = device;
    stream->next = device->streams;
    return device->streams = stream;
}

void stream_destroy(Stream *stream) {
    Stream **link = &stream->device->streams;
    while (*link != stream) link = &(*link)->next;
    *link = stream->next;
    handle_forget(STREAMS, stream);
    stream->destroyed = true;
    if (stream->started)
        pthread_cond_signal(&stream->has_work); /* its thread frees it */
    else
        free(stream);
}

/* NULL stands for the default stream. Any other must belong to the current context. */
Status stream_resolve(Stream **stream) {
    Device *device;
    TRY(device_current(&device));
    if (!*stream) *stream = device->default_stream;
    TRY(handle_check(STREAMS, *stream));
    if ((*stream)->device == device) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_STREAM_CONTEXT, "the stream belongs to device %d, and device %d is current",
                (*stream)->device->id, device->id);
}

static bool stream_idle(const void *stream) { return !((const Stream *)stream)->tasks.head; }

static bool device_idle(const void *device) {
    for (const Stream *stream = ((const Device *)device)->streams; stream; stream = stream->next)
        if (!stream_idle(stream)) return false;
    return true;
}

static Status catch_up(Stream *stream) {
    host_clock = fmax(host_clock, stream->clock);
    Status error = stream->error;
    stream->error = ACL_SUCCESS;
    if (error) return fail(error, "an operator failed on device %d; see standard error", stream->device->id);
    return check_alive(stream->device);
}

Status stream_synchronize(Stream *stream, int32_t timeout_ms) {
    if (stream->capture) return fail(ACL_ERROR_RT_STREAM_CAPTURED, "a stream cannot be synchronised during capture");
    if (!await_progress(stream_idle, stream, timeout_ms))
        return fail(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the stream is still busy after %d ms", timeout_ms);
    return catch_up(stream);
}

Status device_synchronize(Device *device, int32_t timeout_ms) {
    if (!await_progress(device_idle, device, timeout_ms))
        return fail(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the device is still busy after %d ms", timeout_ms);
    for (Stream *stream = device->streams; stream; stream = stream->next) TRY(catch_up(stream));
    return ACL_SUCCESS;
}

API Status aclrtCreateStream(Stream **out) {
    LOCKED;
    Device *device;
    REQUIRE(out);
    TRY(device_current(&device));
    *out = stream_new(device);
    return ACL_SUCCESS;
}

API Status aclrtCreateStreamWithConfig(Stream **out, uint32_t priority, uint32_t flags) {
    (void)priority, (void)flags;
    return aclrtCreateStream(out);
}

API Status aclrtDestroyStream(Stream *stream) {
    LOCKED;
    REQUIRE(stream);
    TRY(stream_resolve(&stream));
    await_progress(stream_idle, stream, -1);
    stream_destroy(stream);
    return ACL_SUCCESS;
}

API Status aclrtDestroyStreamForce(Stream *stream) { return aclrtDestroyStream(stream); }

API Status aclrtSynchronizeStreamWithTimeout(Stream *stream, int32_t timeout_ms) {
    LOCKED;
    if (timeout_ms == 0 || timeout_ms < -1) return fail(ACL_ERROR_RT_PARAM_INVALID, "bad time-out %d", timeout_ms);
    TRY(stream_resolve(&stream));
    return stream_synchronize(stream, timeout_ms);
}

API Status aclrtSynchronizeStream(Stream *stream) { return aclrtSynchronizeStreamWithTimeout(stream, -1); }

API Status aclrtSynchronizeDeviceWithTimeout(int32_t timeout_ms) {
    LOCKED;
    Device *device;
    TRY(device_current(&device));
    return device_synchronize(device, timeout_ms);
}

API Status aclrtSynchronizeDevice(void) { return aclrtSynchronizeDeviceWithTimeout(-1); }

API Status aclrtStreamQuery(Stream *stream, int32_t *busy) {
    LOCKED;
    REQUIRE(busy);
    TRY(stream_resolve(&stream));
    *busy = !stream_idle(stream);
    return ACL_SUCCESS;
}
