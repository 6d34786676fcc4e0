/* Which devices a process sees, and which of them may reach each other. */
#include "../emulator.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Device devices[MAX_DEVICES]; /* by process index */
static int visible = -1;

/* A device that is missing keeps its physical id, and the logic ids close up. -1 if there is none. */
int physical_id_of(int64_t logic_id) {
    for (int id = 0; id < machine.devices && id < MAX_DEVICES; id++)
        if (!fault_amount("missing", id) && !logic_id--) return id;
    return -1;
}

int present_count(void) {
    int count = 0;
    while (physical_id_of(count) >= 0) count++;
    return count;
}

/* Reading stops silently at the first unusable item; disorder makes the whole list void. */
static int list_visible(const char *list, int present) {
    int count = 0;
    while (isdigit((unsigned char)*list)) {
        char *end;
        long id = strtol(list, &end, 10);
        if ((*end && *end != ',') || id >= present) break;
        if (count && id <= devices[count - 1].logic_id) return 0;
        devices[count++].logic_id = (int)id;
        list = *end ? end + 1 : end;
    }
    return count;
}

static Status enumerate(void) {
    if (visible < 0) {
        const char *list = getenv("ASCEND_RT_VISIBLE_DEVICES");
        int present = present_count();
        for (int i = 0; i < present; i++) devices[i] = (Device){.logic_id = i, .index = i, .presence = -1};
        visible = list ? list_visible(list, present) : present;
        for (int i = 0; i < visible; i++) devices[i].id = physical_id_of(devices[i].logic_id);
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

API Status aclrtGetDeviceCount(uint32_t *count) {
    CANN_CALL;
    REQUIRE(count);
    TRY(enumerate());
    *count = visible;
    return ACL_SUCCESS;
}

API Status aclrtGetLogicDevIdByUserDevId(int32_t index, int32_t *id) {
    CANN_CALL;
    Device *device;
    REQUIRE(id);
    TRY(device_at(index, &device));
    *id = device->logic_id;
    return ACL_SUCCESS;
}

API Status aclrtGetPhyDevIdByUserDevId(int32_t index, int32_t *id) {
    CANN_CALL;
    TRY(aclrtGetLogicDevIdByUserDevId(index, id));
    *id = physical_id_of(*id);
    return ACL_SUCCESS;
}

/* It takes the index, despite its name. */
API Status aclrtGetPhyDevIdByLogicDevId(int32_t index, int32_t *id) {
    CANN_CALL;
    return aclrtGetPhyDevIdByUserDevId(index, id);
}

API Status aclrtGetUserDevIdByLogicDevId(int32_t id, int32_t *index) {
    CANN_CALL;
    REQUIRE(index);
    TRY(enumerate());
    for (int i = 0; i < visible; i++) {
        if (devices[i].logic_id != id) continue;
        *index = i;
        return ACL_SUCCESS;
    }
    return fail(ACL_ERROR_RT_INVALID_DEVICEID, "logic id %d is not visible", id);
}

/* aclrtUuid is 16 bytes. */
API Status aclrtDeviceGetUuid(int32_t index, char *uuid) {
    CANN_CALL;
    Device *device;
    char text[17];
    REQUIRE(uuid);
    TRY(device_at(index, &device));
    if (!machine.inf_nan) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only the A2 and later SoCs have a UUID");
    snprintf(text, sizeof text, "EMULATED-%07u", (unsigned)device->id % MAX_DEVICES);
    memcpy(uuid, text, 16);
    return ACL_SUCCESS;
}

static Status check_two(int32_t index, int32_t peer_index, Device **peer) {
    REQUIRE(index != peer_index);
    TRY(device_at(index, peer));
    return device_at(peer_index, peer);
}

API Status aclrtDeviceCanAccessPeer(int32_t *can_access, int32_t index, int32_t peer_index) {
    CANN_CALL;
    Device *peer;
    REQUIRE(can_access);
    TRY(check_two(index, peer_index, &peer));
    *can_access = machine.peer_access != 0;
    return ACL_SUCCESS;
}

API Status aclrtGetDevicesTopo(uint32_t index, uint32_t peer_index, uint64_t *kind) {
    CANN_CALL;
    Device *peer;
    REQUIRE(kind);
    TRY(check_two((int32_t)index, (int32_t)peer_index, &peer));
    *kind = machine.ddr ? ACL_RT_DEVS_TOPOLOGY_PIX : ACL_RT_DEVS_TOPOLOGY_HCCS;
    return ACL_SUCCESS;
}

static Status set_peer_access(int32_t peer_index, bool enabled) {
    Device *device, *peer;
    TRY(device_current(&device));
    TRY(check_two(device->index, peer_index, &peer));
    if (!machine.peer_access) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this SoC has no peer access");
    device->peers = (device->peers & ~(1ULL << peer->id)) | (uint64_t)enabled << peer->id;
    return ACL_SUCCESS;
}

API Status aclrtDeviceEnablePeerAccess(int32_t peer_index, uint32_t flags) {
    CANN_CALL;
    if (flags) return fail(ACL_ERROR_FEATURE_UNSUPPORTED, "the flags are reserved, and must be 0");
    return set_peer_access(peer_index, true);
}

API Status aclrtDeviceDisablePeerAccess(int32_t peer_index) {
    CANN_CALL;
    return set_peer_access(peer_index, false);
}
