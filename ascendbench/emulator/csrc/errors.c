/* Each thread's most recent error. Reading its message clears that. */
#include "emulator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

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

/* As CANN does, but only where a folder is named, and not for the codes of a caller's mistakes, which programs poll on. */
Status logged(Status status) {
    const char *folder = getenv("ASCEND_PROCESS_LOG_PATH");
    if (!folder || status < 200000) return status;
    char path[4096], clock[32];
    const char *parts[] = {"", "/debug", "/debug/plog"};
    for (int depth = 0; depth < 3; depth++) snprintf(path, sizeof path, "%s%s", folder, parts[depth]), mkdir(path, 0750);
    snprintf(path, sizeof path, "%s/debug/plog/plog-%d_emulated.log", folder, getpid());
    FILE *file = fopen(path, "ae");
    if (!file) return status;
    strftime(clock, sizeof clock, "%F-%T", localtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    fprintf(file, "[ERROR] RUNTIME(%d,emulator):%s.000.000 ErrCode=%d, %s\n", getpid(), clock, (int)status, message);
    fclose(file);
    return status;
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
