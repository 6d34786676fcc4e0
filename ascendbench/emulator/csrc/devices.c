/* Initialisation, which devices a process sees, and each thread's current device. */
#include "emulator.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;

static Device devices[MAX_DEVICES]; /* by process index */
static int visible = -1;
static bool initialised, has_default_device;
static int presence[MAX_DEVICES];
static __thread Device *current;

/* Reading stops silently at the first unusable item; disorder makes the whole list void. */
static int list_visible(const char *list, int present) {
    int count = 0;
    while (isdigit((unsigned char)*list)) {
        char *end;
        long id = strtol(list, &end, 10);
        if ((*end && *end != ',') || id >= present) break;
        if (count && id <= devices[count - 1].id) return 0;
        devices[count++].id = (int)id;
        list = *end ? end + 1 : end;
    }
    return count;
}

static Status enumerate(void) {
    if (visible < 0) {
        const char *list = getenv("ASCEND_RT_VISIBLE_DEVICES");
        int present = (int)setting("devices");
        if (present > MAX_DEVICES) present = MAX_DEVICES;
        for (int i = 0; i < present; i++) devices[i].id = i;
        visible = list ? list_visible(list, present) : present;
    }
    return visible ? ACL_SUCCESS : fail(ACL_ERROR_RT_NO_DEVICE, "no device is visible");
}

Status device_at(int32_t index, Device **device) {
    TRY(enumerate());
    if (index < 0 || index >= visible)
        return fail(ACL_ERROR_RT_INVALID_DEVICEID, "device %d is outside 0 to %d", index, visible - 1);
    *device = &devices[index];
    return ACL_SUCCESS;
}

/* Locks the byte at this process's id in the device's file. driver.c lists the locks, which end with the process. */
static int announce(const Device *device) {
    char path[PATH_MAX];
    int file = state_path(path, sizeof path, "users", device->id) ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    struct flock byte = {.l_type = F_WRLCK, .l_start = getpid(), .l_len = 1};
    if (file >= 0) fcntl(file, F_OFD_SETLK, &byte);
    return file;
}

static Status use(int32_t index) {
    Device *device;
    TRY(device_at(index, &device));
    TRY(check_alive(device));
    if (!device->users++) {
        device->default_stream = stream_new(device);
        presence[index] = announce(device);
    }
    current = device;
    return ACL_SUCCESS;
}

Status device_current(Device **device) {
    if (!current && has_default_device) TRY(use(0));
    if (!current || !current->users) return fail(ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context");
    *device = current;
    return check_alive(current);
}

API Status aclInit(const char *config_path) {
    LOCKED;
    if (initialised) return ACL_ERROR_REPEAT_INITIALIZE;
    if (config_path && *config_path) {
        char text[4096] = "";
        FILE *file = fopen(config_path, "r");
        if (!file) return fail(ACL_ERROR_INVALID_FILE, "cannot read %s", config_path);
        has_default_device = fread(text, 1, sizeof text - 1, file) && strstr(text, "\"default_device\"");
        fclose(file);
    }
    initialised = true;
    return ACL_SUCCESS;
}

API Status aclFinalize(void) {
    LOCKED;
    if (!initialised) return ACL_ERROR_REPEAT_FINALIZE;
    initialised = has_default_device = false;
    return ACL_SUCCESS;
}

API Status aclrtGetDeviceCount(uint32_t *count) {
    LOCKED;
    REQUIRE(count);
    TRY(enumerate());
    *count = visible;
    return ACL_SUCCESS;
}

API Status aclrtSetDevice(int32_t index) {
    LOCKED;
    return use(index);
}

API Status aclrtGetDevice(int32_t *index) {
    LOCKED;
    REQUIRE(index);
    if (!current || !current->users) return ACL_ERROR_RT_CONTEXT_NULL;
    *index = (int32_t)(current - devices);
    return ACL_SUCCESS;
}

API Status aclrtResetDevice(int32_t index) {
    LOCKED;
    Device *device;
    TRY(device_at(index, &device));
    if (!device->users) return fail(ACL_ERROR_RT_CONTEXT_NULL, "device %d is not in use", index);
    if (--device->users) return ACL_SUCCESS;
    device_synchronize(device, -1);
    while (device->streams) stream_destroy(device->streams);
    free_device_memory(device);
    device->peers = 0;
    if (presence[index] >= 0) close(presence[index]);
    return ACL_SUCCESS;
}

API Status aclrtGetCurrentContext(void **context) {
    LOCKED;
    REQUIRE(context);
    return device_current((Device **)context);
}

API Status aclrtSetCurrentContext(void *context) {
    LOCKED;
    for (int i = 0; i < visible; i++) {
        if (context != &devices[i] || !devices[i].users) continue;
        current = context;
        return ACL_SUCCESS;
    }
    return fail(ACL_ERROR_RT_CONTEXT_NULL, "%p is not a live context", context);
}

API Status aclrtGetPrimaryCtxState(int32_t index, uint32_t *flags, int32_t *active) {
    LOCKED;
    (void)flags;
    Device *device;
    REQUIRE(active);
    TRY(device_at(index, &device));
    *active = device->users > 0;
    return ACL_SUCCESS;
}

API Status aclrtDeviceCanAccessPeer(int32_t *can_access, int32_t index, int32_t peer_index) {
    LOCKED;
    Device *device;
    REQUIRE(can_access && index != peer_index);
    TRY(device_at(index, &device));
    TRY(device_at(peer_index, &device));
    *can_access = setting("peer_access") != 0;
    return ACL_SUCCESS;
}

API Status aclrtDeviceEnablePeerAccess(int32_t peer_index, uint32_t flags) {
    LOCKED;
    Device *device, *peer;
    TRY(device_current(&device));
    TRY(device_at(peer_index, &peer));
    REQUIRE(flags == 0 && peer != device);
    if (!setting("peer_access")) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this SoC has no peer access");
    device->peers |= 1ULL << peer->id;
    return ACL_SUCCESS;
}
