/* What events and copies need to know of a capture. */
#pragma once
#include "../emulator.h"

/* From the runtime's rt_error_codes.h. */
enum {
    ACL_ERROR_RT_CAPTURE_DEPENDENCY = 107024,
    ACL_ERROR_RT_STREAM_UNJOINED = 107025,
    ACL_ERROR_RT_EVENT_CAPTURED = 107028,
    ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT = 107030,
    ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT = 107031,
    ACL_ERROR_STREAM_CAPTURE_CONFLICT = 107032,
    ACL_ERROR_STREAM_TASK_GROUP_STATUS = 107033,
    ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED = 107036,
    ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD = 107038,
};

#define MAX_BRANCHES 64

/* A point in a capture: how many tasks of each of its streams are certain to come before it. */
typedef struct {
    uint32_t graph_id; /* 0 for no point */
    int tasks[MAX_BRANCHES];
} CapturePoint;

CapturePoint capture_point(const Stream *stream);
bool is_being_captured(const CapturePoint *point);
Status capture_wait(Stream *stream, const CapturePoint *point);
Status check_capture_allows_waiting(void);
