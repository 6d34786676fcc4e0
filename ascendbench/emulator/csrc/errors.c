/* Each thread's most recent error message. Reading it clears it. */
#include "emulator.h"

#include <stdarg.h>
#include <stdio.h>

static __thread char message[512];
static __thread bool unread;

Status fail(Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int used = snprintf(message, sizeof message, "emulator: ");
    vsnprintf(message + used, sizeof message - used, format, arguments);
    va_end(arguments);
    unread = true;
    return status;
}

API const char *aclGetRecentErrMsg(void) {
    const char *result = unread ? message : NULL;
    unread = false;
    return result;
}
