/* A stream writes a number to device memory, or waits for one. torch_npu's ExternalEvent is made of these. */
#include "../emulator.h"

#include <math.h>

enum { AT_LEAST, EQUAL, ANY_BIT, ANY_BIT_IN_NEITHER }; /* ACL_STREAM_WAIT_VALUE_GEQ, _EQ, _AND and _NOR */

typedef struct {
    volatile uint64_t *address;
    uint64_t value;
    uint32_t test;
} Word;

static double last_write; /* on the modelled clock */

static Status check_word(const Word *word) { return check_on_device((const void *)word->address, sizeof word->value); }

static bool is_met_or_gone(const void *subject) {
    const Word *word = subject;
    if (check_word(word)) return true;
    uint64_t found = *word->address;
    switch (word->test) {
    case AT_LEAST: return (int64_t)(found - word->value) >= 0;
    case EQUAL: return found == word->value;
    case ANY_BIT: return found & word->value;
    default: return ~(found | word->value);
    }
}

/* A copy, a kernel or another process may write it too, and they wake nobody. So it is looked at every millisecond. */
static Status run_wait(Stream *stream, const Task *task) {
    while (!await_progress(is_met_or_gone, task->shared[0], 1)) continue;
    stream->clock = fmax(stream->clock, last_write);
    return check_word(task->shared[0]);
}

static Status run_write(Stream *stream, const Task *task) {
    const Word *word = task->shared[0];
    TRY(check_word(word));
    *word->address = word->value;
    last_write = stream->clock;
    return ACL_SUCCESS;
}

static Status queue(Word word, Task task, Stream *stream) {
    if (!machine.inf_nan) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only the A2 and later SoCs have this");
    TRY(stream_resolve(&stream));
    TRY(check_word(&word));
    REQUIRE_OR(ACL_ERROR_RT_ADDR_UNALIGNED, (uintptr_t)word.address % sizeof word.value == 0);
    Word *kept = task.shared[0] = shared_new(sizeof word, NULL);
    *kept = word;
    Status status = enqueue(stream, task);
    shared_drop(kept);
    return status;
}

API Status aclrtValueWait(void *address, uint64_t value, uint32_t test, Stream *stream) {
    CANN_CALL;
    REQUIRE(test <= ANY_BIT_IN_NEITHER);
    return queue((Word){address, value, test}, (Task){.kind = EVENT_WAIT, .run = run_wait}, stream);
}

API Status aclrtValueWrite(void *address, uint64_t value, uint32_t flags, Stream *stream) {
    CANN_CALL;
    REQUIRE(!flags);
    return queue((Word){address, value, 0}, (Task){.kind = EVENT_CHANGE, .run = run_write}, stream);
}
