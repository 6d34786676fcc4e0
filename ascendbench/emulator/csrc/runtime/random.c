/* Uniform random numbers, which random_operators.py computes, and builds the other distributions on.
 * torch_npu keeps the generator. It passes a seed and an offset: as numbers, or in a graph as tensors that it fills
 * before each replay.
 */
#include "../emulator.h"

typedef int32_t (*Uniform)(const Tensor *tensor, double low, double high, uint64_t seed, uint64_t offset);
static Uniform python_uniform;

typedef struct {
    Tensor tensor;
    double low, high;
    uint64_t seed, offset;
    const uint64_t *seed_on_device, *offset_on_device; /* in a graph; the second is added to `offset` */
} Draw;

API void ascendbenchEmulatorSetUniform(Uniform uniform) { python_uniform = uniform; }

static Status run_draw(Stream *stream, const Task *task) {
    (void)stream;
    Draw draw = *(const Draw *)task->shared[0];
    if (draw.seed_on_device) {
        TRY(check_on_device(draw.seed_on_device, sizeof draw.seed));
        TRY(check_on_device(draw.offset_on_device, sizeof draw.offset));
        draw.seed = *draw.seed_on_device;
        draw.offset += *draw.offset_on_device;
    }
    UNLOCKED;
    if (!python_uniform(&draw.tensor, draw.low, draw.high, draw.seed, draw.offset)) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_AICORE_EXCEPTION, "drawing random numbers raised an exception; see standard error");
}

static Status plan_draw(Draw draw, uint64_t *workspace, Draw **executor) {
    forget_operands();
    REQUIRE(workspace && executor);
    if (!python_uniform) return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "random numbers need torch");
    TRY(check_dtype(draw.tensor.dtype));
    REQUIRE_OR(ACLNN_ERR_PARAM_INVALID, draw.low <= draw.high);
    for (int axis = 0; axis < draw.tensor.rank; axis++)
        if (draw.tensor.shape[axis] > 1 && !draw.tensor.strides[axis] && byte_count(&draw.tensor))
            return fail(ACLNN_ERR_PARAM_INVALID, "the tensor's elements overlap in memory");
    *executor = shared_new(sizeof draw, NULL);
    **executor = draw;
    *workspace = 0;
    return ACL_SUCCESS;
}

API Status aclnnInplaceUniformGetWorkspaceSize(const Tensor *tensor, double low, double high, uint64_t seed,
                                               uint64_t offset, uint64_t *workspace, Draw **executor) {
    CANN_CALL;
    REQUIRE(tensor);
    return plan_draw((Draw){*tensor, low, high, seed, offset, NULL, NULL}, workspace, executor);
}

API Status aclnnInplaceUniformTensorGetWorkspaceSize(const Tensor *tensor, double low, double high, const Tensor *seed,
                                                     const Tensor *base, uint64_t offset, uint64_t *workspace,
                                                     Draw **executor) {
    CANN_CALL;
    REQUIRE(tensor && seed && base);
    return plan_draw((Draw){*tensor, low, high, 0, offset, seed->data, base->data}, workspace, executor);
}

API Status aclnnInplaceUniform(void *workspace, uint64_t size, Draw *executor, Stream *stream) {
    CANN_CALL;
    (void)workspace, (void)size;
    REQUIRE(executor);
    double cost = copy_cost(0, 0, byte_count(&executor->tensor) / 2, true);
    Status status = stream_resolve(&stream);
    if (!status) status = submit(stream, (Task){.kind = PYTHON_WORK, .run = run_draw, .cost = cost, .shared = {executor}});
    shared_drop(executor);
    return status;
}

API Status aclnnInplaceUniformTensor(void *workspace, uint64_t size, Draw *executor, Stream *stream) {
    CANN_CALL;
    return aclnnInplaceUniform(workspace, size, executor, stream);
}
