/* Slowing torch_npu's idle polling.
 *
 * Beside each task queue torch_npu keeps a thread that frees the arguments of finished tasks. It looks for them with
 * sleeps of 1 us, which can take a quarter of a core. A server has that core to spare; here it is taken from the emulated
 * devices. A wider timer slack lengthens those sleeps. Without privileges only a thread itself can set its slack, so it
 * is sent a signal.
 */
#include "emulator.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define POLLER "release_thread"
#define SLACK_NS 10000000UL
#define NUDGE SIGURG /* ignored by default, and debuggers do not stop for it */

static bool is_named(const char *wanted) {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return !strcmp(name, wanted);
}

static void relax(int signal) {
    (void)signal;
    if (is_named(POLLER)) prctl(PR_SET_TIMERSLACK, SLACK_NS);
}

static bool is_poller(int thread) {
    char path[48], name[17] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", thread);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    bool found = read(file, name, sizeof name - 1) > 0 && !strcmp(name, POLLER "\n");
    close(file);
    return found;
}

/* Gives how many there are. */
static int nudge_pollers(void) {
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    if (!threads) return 0;
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (is_poller(atoi(entry->d_name))) count += !syscall(SYS_tgkill, getpid(), atoi(entry->d_name), NUDGE);
    closedir(threads);
    return count;
}

/* Acts on the first call from a task queue's thread. Its poller is started just after it, so that is waited for. */
void relax_pollers(void) {
    static __thread bool seen;
    static int queues;
    if (seen) return;
    seen = true;
    struct sigaction action;
    if (!is_named("acl_thread") || sigaction(NUDGE, NULL, &action)) return;
    if (action.sa_handler != SIG_DFL && action.sa_handler != relax) return; /* the program uses that signal */
    sigaction(NUDGE, &(struct sigaction){.sa_handler = relax, .sa_flags = SA_RESTART}, NULL);
    int expected = ++queues;
    UNLOCKED;
    for (int tries = 0; nudge_pollers() < expected && tries < 50; tries++) usleep(1000);
}
