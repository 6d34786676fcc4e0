/* Each thread's most recent error. Reading its message clears that. */
#include "emulator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define PREFIX "emulator: "

static __thread char message[512] = PREFIX;
static __thread bool unread;

void note_failure(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + sizeof PREFIX - 1, sizeof message - sizeof PREFIX, format, arguments);
    va_end(arguments);
    unread = true;
}

const char *last_message(void) { return message + sizeof PREFIX - 1; }

API const char *aclGetRecentErrMsg(void) {
    const char *result = unread ? message : NULL;
    unread = false;
    return result;
}

void *checked(void *allocated) {
    if (allocated) return allocated;
    fputs(PREFIX "the host is out of memory\n", stderr);
    abort();
}
