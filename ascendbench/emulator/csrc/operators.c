/* Arithmetic takes its turn on a stream here and is done by torch's CPU kernels (operators.py).
 * torch_npu calls the two aclnn copies straight from C++, so they have to exist as C functions.
 */
#include "emulator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int32_t (*run_operator)(uint64_t token);
static int32_t (*run_conversion)(const Tensor *to, const Tensor *from);

API void ascendbenchEmulatorSetKernels(int32_t (*operator)(uint64_t),
                                       int32_t (*conversion)(const Tensor *, const Tensor *)) {
    run_operator = operator;
    run_conversion = conversion;
}

/* Called with the lock held; drops it, since Python may first have to wait for a thread that is in an ACL call. */
Status run_in_python(const Task *task) {
    pthread_mutex_unlock(&big_lock);
    int32_t failed = task->kind == TASK_OPERATOR ? run_operator(task->operator.token)
                                                 : run_conversion(&task->convert.to, &task->convert.from);
    pthread_mutex_lock(&big_lock);
    return failed ? ACL_ERROR_RT_AICORE_EXCEPTION : ACL_SUCCESS;
}

API Status ascendbenchEmulatorLaunch(Stream *stream, uint64_t token, double seconds) {
    LOCKED;
    REQUIRE(run_operator);
    TRY(stream_resolve(&stream));
    double cost = fmax(setting("task") * 1e-6, seconds) * slowdown("slow-compute", stream->device);
    return submit(stream, (Task){.kind = TASK_OPERATOR, .cost = cost, .operator = {token}});
}

/* By aclDataType; 0 for types that are not emulated. */
static size_t element_size(int64_t dtype) {
    static const uint8_t sizes[] = {[0] = 4, [1] = 2, [2] = 1, [3] = 4, [4] = 1, [6] = 2, [7] = 2, [8] = 4, [9] = 8,
                                    [10] = 8, [11] = 8, [12] = 1, [16] = 8, [17] = 16, [27] = 2, [35] = 1, [36] = 1};
    return dtype >= 0 && (size_t)dtype < sizeof sizes ? sizes[dtype] : 0;
}

API Tensor *aclCreateTensor(const int64_t *shape, uint64_t rank, int32_t dtype, const int64_t *strides, int64_t offset,
                            int32_t format, const int64_t *storage_shape, uint64_t storage_rank, void *storage) {
    (void)format, (void)storage_shape, (void)storage_rank;
    Tensor *tensor = rank <= MAX_RANK && element_size(dtype) ? calloc(1, sizeof *tensor) : NULL;
    if (!tensor) return NULL;
    *tensor = (Tensor){.data = (char *)storage + offset * element_size(dtype), .dtype = dtype, .rank = (int64_t)rank};
    for (uint64_t i = 0; i < rank; i++) {
        tensor->shape[i] = shape[i];
        tensor->strides[i] = strides[i];
    }
    return tensor;
}

API Status aclDestroyTensor(Tensor *tensor) {
    free(tensor);
    return ACL_SUCCESS;
}

static size_t byte_count(const Tensor *tensor) {
    size_t count = element_size(tensor->dtype);
    for (int i = 0; i < tensor->rank; i++) count *= tensor->shape[i];
    return count;
}

static bool contiguous(const Tensor *tensor) {
    int64_t expected = 1;
    for (int i = tensor->rank - 1; i >= 0; expected *= tensor->shape[i--])
        if (tensor->shape[i] != 1 && tensor->strides[i] != expected) return false;
    return true;
}

/* The executor that aclnn hands from its first call to its second is the task itself. */
API Status aclnnInplaceCopyGetWorkspaceSize(Tensor *to, const Tensor *from, uint64_t *workspace, Task **executor) {
    REQUIRE(to && from && workspace && executor);
    size_t count = byte_count(to);
    bool plain = to->dtype == from->dtype && count == byte_count(from) && contiguous(to) && contiguous(from);
    if (!plain && !run_conversion) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a converting copy needs torch");
    Task *task = *executor = malloc(sizeof *task);
    if (!task) abort();
    *task = plain ? (Task){.kind = TASK_COPY, .copy = {to->data, from->data, count}}
                  : (Task){.kind = TASK_CONVERT, .convert = {*to, *from}};
    task->cost = copy_cost(NULL, NULL, (count + byte_count(from)) / 2, true);
    *workspace = 0;
    return ACL_SUCCESS;
}

API Status aclnnInplaceCopy(void *workspace, uint64_t size, Task *executor, Stream *stream) {
    LOCKED;
    (void)workspace, (void)size;
    REQUIRE(executor);
    Task task = *executor;
    free(executor);
    TRY(stream_resolve(&stream));
    return submit(stream, task);
}

API Status aclnnCastGetWorkspaceSize(const Tensor *from, int32_t dtype, Tensor *to, uint64_t *workspace, Task **executor) {
    REQUIRE(to && to->dtype == dtype);
    return aclnnInplaceCopyGetWorkspaceSize(to, from, workspace, executor);
}

API Status aclnnCast(void *workspace, uint64_t size, Task *executor, Stream *stream) {
    return aclnnInplaceCopy(workspace, size, executor, stream);
}
