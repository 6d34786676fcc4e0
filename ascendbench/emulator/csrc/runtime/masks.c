/* The two kernels with which older releases of torch_npu, such as 2.7.1, build an attention mask. They call them straight
 * from C++, so no trial is open and Python cannot supply the values. In a trial they are like any generated kernel.
 */
#include "../emulator.h"

enum { BOOL = 12 }; /* aclDataType */

typedef struct {
    Tensor to, from;
    bool inverts;
    int64_t diagonal; /* what lies below it becomes false */
} Mask;

API Status ascendbenchEmulatorChoose(const char *name);

static int64_t offset_of(const Tensor *tensor, int64_t number) {
    int64_t offset = 0;
    for (int64_t axis = tensor->rank - 1; axis >= 0; number /= tensor->shape[axis--])
        offset += number % tensor->shape[axis] * tensor->strides[axis];
    return offset;
}

static Status run_mask(Stream *stream, const Task *task) {
    (void)stream;
    const Mask *mask = task->shared[0];
    const Tensor *to = &mask->to;
    int64_t count = (int64_t)byte_count(to), last = to->rank - 1;
    int64_t columns = to->rank ? to->shape[last] : 1, rows = to->rank > 1 ? to->shape[last - 1] : 1;
    int64_t step = to->rank ? mask->from.strides[last] : 0;
    UNLOCKED;
    for (int64_t start = 0; start < count; start += columns) {
        const char *source = (const char *)mask->from.data + offset_of(&mask->from, start);
        char *target = (char *)to->data + start;
        int64_t row = start / columns % rows;
        for (int64_t column = 0; column < columns; column++)
            target[column] = column - row >= mask->diagonal && !source[column * step] == mask->inverts;
    }
    return ACL_SUCCESS;
}

static Status plan_mask(const char *name, Mask mask, uint64_t *workspace, Mask **executor) {
    REQUIRE(workspace && executor);
    *workspace = 0;
    *executor = NULL;
    Status not_in_trial = ascendbenchEmulatorChoose(name);
    if (!not_in_trial || mask.to.dtype != BOOL || mask.from.dtype != BOOL) return not_in_trial;
    REQUIRE(contiguous(&mask.to) && mask.to.rank == mask.from.rank);
    for (int axis = 0; axis < mask.to.rank; axis++) REQUIRE(mask.to.shape[axis] == mask.from.shape[axis]);
    *executor = shared_new(sizeof mask, NULL);
    **executor = mask;
    return ACL_SUCCESS;
}

static Status launch_mask(Mask *mask, Stream *stream) {
    if (!mask) return ACL_SUCCESS;
    double cost = copy_cost(0, 0, byte_count(&mask->to), true);
    Status status = stream_resolve(&stream);
    if (!status) status = submit(stream, (Task){.run = run_mask, .cost = cost, .shared = {mask}});
    shared_drop(mask);
    return status;
}

API Status aclnnTriuGetWorkspaceSize(const Tensor *from, int64_t diagonal, Tensor *to, uint64_t *workspace,
                                     Mask **executor) {
    CANN_CALL;
    REQUIRE(from && to);
    return plan_mask("aclnnTriu", (Mask){*to, *from, false, diagonal}, workspace, executor);
}

API Status aclnnLogicalNotGetWorkspaceSize(const Tensor *from, Tensor *to, uint64_t *workspace, Mask **executor) {
    CANN_CALL;
    REQUIRE(from && to);
    return plan_mask("aclnnLogicalNot", (Mask){*to, *from, true, INT64_MIN}, workspace, executor);
}

API Status aclnnTriu(void *workspace, uint64_t size, Mask *executor, Stream *stream) {
    CANN_CALL;
    (void)workspace, (void)size;
    return launch_mask(executor, stream);
}

API Status aclnnLogicalNot(void *workspace, uint64_t size, Mask *executor, Stream *stream) {
    CANN_CALL;
    (void)workspace, (void)size;
    return launch_mask(executor, stream);
}
