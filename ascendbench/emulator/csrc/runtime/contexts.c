/* Contexts, and each thread's current one. A device is open in a process for as long as it has a context there. */
#include "../emulator.h"

static __thread Context *current; /* may be dead by now */

static void close_device(Device *device) {
    destroy_device_events(device);
    close_device_ipc(device);
    free_device_memory(device);
    device->peers = 0;
    usage_leave(device);
}

static void context_destroy(Context *context) {
    Device *device = context->device;
    context_synchronize(context, -1);
    if (!context->live) return; /* another thread was quicker */
    destroy_context_graphs(context);
    while (context->streams) stream_destroy(context->streams);
    context->live = false;
    if (device->primary == context) {
        device->primary = NULL;
        device->primary_users = 0;
    }
    handle_free(CONTEXTS, context);
    if (!--device->contexts) close_device(device);
}

static Status context_new(Device *device, Context **out) {
    TRY(check_alive(device));
    Context *context = handle_new(CONTEXTS, sizeof *context);
    *context = (Context){.device = device, .live = true};
    if (!device->contexts++) usage_join(device);
    Status status = stream_new(context, &context->default_stream);
    if (status)
        context_destroy(context);
    else
        *out = context;
    return status;
}

static Status use(int32_t index) {
    Device *device;
    TRY(device_at(index, &device));
    TRY(check_alive(device));
    if (!device->primary) TRY(context_new(device, &device->primary));
    device->primary_users++;
    current = device->primary;
    return ACL_SUCCESS;
}

static bool has_context(void) { return handle_is_live(CONTEXTS, current); }

Status context_current(Context **context) {
    if (!has_context()) {
        if (!has_default_device) return fail(ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context");
        TRY(use(0));
    }
    *context = current;
    return check_alive(current->device);
}

Status device_current(Device **device) {
    Context *context;
    TRY(context_current(&context));
    *device = context->device;
    return ACL_SUCCESS;
}

static void destroy_any(void *context, void *unused) {
    (void)unused;
    context_destroy(context);
}

void close_all_devices(void) { handle_each(CONTEXTS, destroy_any, NULL); }

API Status aclrtSetDevice(int32_t index) {
    CANN_CALL;
    return use(index);
}

API Status aclrtGetDevice(int32_t *index) {
    CANN_CALL;
    REQUIRE(index);
    if (!has_context() && !has_default_device) return ACL_ERROR_RT_CONTEXT_NULL;
    *index = has_context() ? current->device->index : 0;
    return ACL_SUCCESS;
}

static Status reset(int32_t index, bool at_once) {
    Device *device;
    TRY(device_at(index, &device));
    if (!device->primary_users) return fail(ACL_ERROR_RT_CONTEXT_NULL, "device %d has not been set", index);
    if (at_once || device->primary_users == 1)
        context_destroy(device->primary);
    else
        device->primary_users--;
    return ACL_SUCCESS;
}

API Status aclrtResetDevice(int32_t index) {
    CANN_CALL;
    return reset(index, false);
}

API Status aclrtResetDeviceForce(int32_t index) {
    CANN_CALL;
    return reset(index, true);
}

API Status aclrtCreateContext(Context **out, int32_t index) {
    CANN_CALL;
    Device *device;
    REQUIRE(out);
    TRY(device_at(index, &device));
    TRY(context_new(device, out));
    current = *out;
    return ACL_SUCCESS;
}

static Status check_context(const Context *context) {
    REQUIRE(context);
    return handle_check(CONTEXTS, context) ? ACL_ERROR_RT_CONTEXT_NULL : ACL_SUCCESS;
}

API Status aclrtDestroyContext(Context *context) {
    CANN_CALL;
    TRY(check_context(context));
    if (context == context->device->primary)
        return fail(ACL_ERROR_RT_PARAM_INVALID, "a default context cannot be destroyed; reset its device");
    context_destroy(context);
    return ACL_SUCCESS;
}

API Status aclrtGetCurrentContext(Context **context) {
    CANN_CALL;
    REQUIRE(context);
    /* Unlike other calls, this one does not open the default device. */
    if (!has_context()) return fail(ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context");
    return context_current(context);
}

API Status aclrtSetCurrentContext(Context *context) {
    CANN_CALL;
    TRY(check_context(context));
    current = context;
    return ACL_SUCCESS;
}

API Status aclrtGetPrimaryCtxState(int32_t index, uint32_t *flags, int32_t *active) {
    CANN_CALL;
    (void)flags;
    Device *device;
    REQUIRE(active);
    TRY(device_at(index, &device));
    *active = device->primary != NULL;
    return ACL_SUCCESS;
}

API Status aclrtSynchronizeDeviceWithTimeout(int32_t timeout_ms) {
    CANN_CALL;
    Context *context;
    REQUIRE_RT(timeout_ms == -1 || timeout_ms > 0);
    TRY(context_current(&context));
    return context_synchronize(context, timeout_ms);
}

API Status aclrtSynchronizeDevice(void) {
    CANN_CALL;
    return aclrtSynchronizeDeviceWithTimeout(-1);
}
