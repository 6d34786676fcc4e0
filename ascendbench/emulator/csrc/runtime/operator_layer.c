/* What torch_npu's operator layer finds below it. operator_layer.py opens a trial, lets that layer run an operator, and
 * reads which kernels it chose. The kernels compute nothing: the values come from the host afterwards.
 * Outside a trial nobody would supply the values, so a kernel then fails.
 */
#include "../emulator.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CHOICES 32

/* `_Choice` of operator_layer.py. */
typedef struct {
    char name[56];
    uint64_t dtypes; /* a bit for the aclDataType of each operand */
} Choice;

/* The bytes of an operand that the operator both reads and writes. */
typedef struct {
    char *address, *saved;
    size_t size;
} Operand;

static struct {
    bool is_open, is_saved;
    pthread_t thread;
    Stream *stream;
    Choice choices[MAX_CHOICES];
    int choice_count, operand_count;
    Operand **operands;
} trial;
static __thread uint64_t operand_dtypes;

void note_operand(const Tensor *tensor) {
    if (tensor->rank) operand_dtypes |= 1ULL << tensor->dtype; /* a number is passed as a tensor without axes */
}

void forget_operands(void) { operand_dtypes = 0; }

Status choose_compiled(const char *name) {
    if (!trial.is_open) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "the operator %s is not emulated", name);
    if (trial.choice_count == MAX_CHOICES) return ACL_SUCCESS;
    Choice *choice = &trial.choices[trial.choice_count++];
    *choice = (Choice){.dtypes = operand_dtypes};
    strncpy(choice->name, name, sizeof choice->name - 1);
    return ACL_SUCCESS;
}

static bool is_trial_thread(void) { return pthread_equal(trial.thread, pthread_self()); }

/* With TASK_QUEUE_ENABLE=2, the thread of torch_npu's queue asks for the kernel, and not the caller's thread. */
static bool may_be_the_trial(void) {
    const char *level = getenv("TASK_QUEUE_ENABLE");
    return is_trial_thread() || (level && !strcmp(level, "2"));
}

/* Each generated aclnn...GetWorkspaceSize calls this (aclnn.py).
 * It must not fail with "feature not supported": torch_npu only warns of that code, and returns the empty output.
 */
API Status ascendbenchEmulatorChoose(const char *name) {
    LOCKED;
    Status status = trial.is_open && may_be_the_trial()
                        ? choose_compiled(name)
                        : fail(ACLNN_ERR_PARAM_INVALID, "the operator %s is not emulated", name);
    forget_operands();
    return status;
}

API Status ascendbenchEmulatorOpenTrial(Stream *stream) {
    LOCKED;
    TRY(stream_resolve(&stream));
    REQUIRE(!trial.is_open);
    trial.is_open = true;
    trial.is_saved = false;
    trial.thread = pthread_self();
    trial.stream = stream;
    trial.choice_count = trial.operand_count = 0;
    forget_operands();
    return ACL_SUCCESS;
}

static void free_saved(void *operand) { free(((Operand *)operand)->saved); }

/* The layer may copy a kernel's result, which is still garbage, over this operand. So it is put back after the trial. */
API void ascendbenchEmulatorProtect(void *address, size_t size) {
    LOCKED;
    Operand *operand = shared_new(sizeof *operand, free_saved);
    *operand = (Operand){.address = address, .size = size};
    trial.operands = checked(realloc(trial.operands, (trial.operand_count + 1) * sizeof *trial.operands));
    trial.operands[trial.operand_count++] = operand;
}

static Status save(Stream *stream, const Task *task) {
    (void)stream;
    Operand *operand = task->shared[0];
    operand->saved = memcpy(checked(realloc(operand->saved, operand->size)), operand->address, operand->size);
    return ACL_SUCCESS;
}

static Status restore(Stream *stream, const Task *task) {
    (void)stream;
    const Operand *operand = task->shared[0];
    if (operand->saved) memcpy(operand->address, operand->saved, operand->size);
    return ACL_SUCCESS;
}

static Status enqueue_for_each_operand(Status (*run)(Stream *, const Task *)) {
    for (int i = 0; i < trial.operand_count; i++)
        TRY(enqueue(trial.stream, (Task){.run = run, .shared = {trial.operands[i]}}));
    return ACL_SUCCESS;
}

/* Most trials queue no real task, so the operands are saved only when the first one comes. */
Status before_submit(Stream *stream) {
    if (!trial.is_open || trial.is_saved || stream != trial.stream) return ACL_SUCCESS;
    trial.is_saved = true;
    return enqueue_for_each_operand(save);
}

/* A copy from the host that the trial's thread makes itself, and not through a stream. */
Status before_run_now(void) {
    if (!trial.is_open || trial.is_saved || !trial.operand_count || !is_trial_thread()) return ACL_SUCCESS;
    TRY(before_submit(trial.stream));
    return stream_synchronize(trial.stream, -1);
}

/* `choices` has room for MAX_CHOICES. */
API Status ascendbenchEmulatorCloseTrial(Choice *choices, int32_t *count) {
    LOCKED;
    trial.is_open = false;
    memcpy(choices, trial.choices, trial.choice_count * sizeof *choices);
    *count = trial.choice_count;
    Status status = trial.is_saved ? enqueue_for_each_operand(restore) : ACL_SUCCESS;
    while (trial.operand_count) shared_drop(trial.operands[--trial.operand_count]);
    return status;
}

/* No kernel reads these lists. A list owns its items. */
typedef struct {
    uint64_t count;
    void *items[];
} List;

static List *list_new(void *const *items, uint64_t count) {
    List *list = checked(malloc(sizeof *list + count * sizeof *items));
    list->count = count;
    for (uint64_t i = 0; i < count; i++) list->items[i] = items[i];
    return list;
}

static Status list_free(List *list) {
    for (uint64_t i = 0; list && i < list->count; i++) free(list->items[i]);
    free(list);
    return ACL_SUCCESS;
}

API List *aclCreateTensorList(void *const *tensors, uint64_t count) { return list_new(tensors, count); }
API List *aclCreateScalarList(void *const *scalars, uint64_t count) { return list_new(scalars, count); }
API List *aclCreateFloatArray(void) { return list_new(NULL, 0); }
API List *aclCreateBoolArray(void) { return list_new(NULL, 0); }
API Status aclDestroyTensorList(List *list) { return list_free(list); }
API Status aclDestroyScalarList(List *list) { return list_free(list); }
API Status aclDestroyFloatArray(List *list) { return list_free(list); }
API Status aclDestroyBoolArray(List *list) { return list_free(list); }
