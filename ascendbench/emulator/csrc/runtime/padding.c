/* The one padding that torch_npu asks for from C++: zeros after a row, before an all-gather. */
#include "../emulator.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    uint64_t count;
    int64_t values[];
} IntArray;

API IntArray *aclCreateIntArray(const int64_t *values, uint64_t count) {
    IntArray *array = checked(malloc(sizeof *array + count * sizeof *values));
    array->count = count;
    for (uint64_t i = 0; i < count; i++) array->values[i] = values[i];
    return array;
}

API Status aclDestroyIntArray(IntArray *array) {
    free(array);
    return ACL_SUCCESS;
}

API int64_t *aclCreateScalar(const void *value, int32_t dtype) {
    return memcpy(checked(calloc(2, sizeof(int64_t))), value, element_size(dtype));
}

API Status aclDestroyScalar(int64_t *scalar) {
    free(scalar);
    return ACL_SUCCESS;
}

static Status run_padding(Stream *stream, const Task *task) {
    const Tensor *to = &task->convert.to, *from = &task->convert.from;
    TRY(run_copy(stream, &(Task){.copy = {to->data, NULL, byte_count(to), 0}}));
    return run_copy(stream, &(Task){.copy = {to->data, from->data, byte_count(from), 0}});
}

API Status aclnnConstantPadNdGetWorkspaceSize(const Tensor *from, const IntArray *pad, const int64_t *value, Tensor *to,
                                              uint64_t *workspace, Task **executor) {
    CANN_CALL;
    REQUIRE(from && pad && value && to && workspace && executor);
    bool one_row = from->rank && byte_count(from) == from->shape[from->rank - 1] * element_size(from->dtype);
    if (!one_row || !contiguous(from) || pad->count != 2 || pad->values[0] || pad->values[1] < 0 || *value)
        return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only zeros at the end of one row are emulated");
    *executor = checked(malloc(sizeof **executor));
    **executor = (Task){.run = run_padding, .cost = copy_cost(0, 0, byte_count(to), true), .convert = {*to, *from}};
    *workspace = 0;
    return ACL_SUCCESS;
}

API Status aclnnConstantPadNd(void *workspace, uint64_t size, Task *executor, Stream *stream) {
    CANN_CALL;
    return aclnnInplaceCopy(workspace, size, executor, stream);
}
