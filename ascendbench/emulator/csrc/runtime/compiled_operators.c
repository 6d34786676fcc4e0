/* Operators that go through CANN's operator compiler. torch_npu's copies use them for tensors of a private format.
 * layout_operators.py names the ones that exist, and computes them.
 */
#include "descriptors.h"

#include <stdio.h>
#include <string.h>

#define MAX_OPERANDS 9

/* `_Operand` of layout_operators.py. */
typedef struct {
    void *data;
    int64_t dtype, format, rank, dims[MAX_RANK];
    int64_t host_values[MAX_RANK]; /* a list on the host is copied, since the caller may free it at once */
} Operand;

typedef struct {
    char name[32];
    int count;
    Operand operands[MAX_OPERANDS]; /* the inputs, and then the output */
} Call;

typedef int32_t (*LayoutKernel)(const char *name, const Operand *operands, int32_t count, bool saturates, int32_t device);
static LayoutKernel python_kernel;
static char known_names[256];

/* `names` are separated by blanks. */
API void ascendbenchEmulatorSetLayoutKernel(LayoutKernel kernel, const char *names) {
    LOCKED;
    python_kernel = kernel;
    snprintf(known_names, sizeof known_names, " %s ", names);
}

static bool is_known(const char *name) {
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(known_names, word);
}

/* The dims stay those of the plain tensor. The stored shape follows from them, so aclSetTensorShape is not needed. */
API Status aclSetTensorFormat(TensorDesc *desc, int32_t format) {
    CANN_CALL;
    TRY(handle_check(TENSOR_DESCS, desc));
    desc->format = format;
    return ACL_SUCCESS;
}

static Status describe(Operand *operand, const TensorDesc *desc, const DataBuffer *buffer) {
    TRY(handle_check(TENSOR_DESCS, desc));
    TRY(handle_check(DATA_BUFFERS, buffer));
    *operand = (Operand){.data = buffer->data, .dtype = desc->dtype, .format = desc->format, .rank = desc->rank};
    memcpy(operand->dims, desc->dims, sizeof operand->dims);
    const Block *block = block_of(buffer->data);
    if (!buffer->size || (block && block->device)) return ACL_SUCCESS;
    REQUIRE(buffer->data && buffer->size <= sizeof operand->host_values);
    operand->data = memcpy(operand->host_values, buffer->data, buffer->size);
    return ACL_SUCCESS;
}

static Status run_call(Stream *stream, const Task *task) {
    const Call *call = task->shared[0];
    UNLOCKED;
    if (!python_kernel(call->name, call->operands, call->count, stream->saturates, stream->device->id)) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_AICORE_EXCEPTION, "the operator %s raised an exception; see standard error", call->name);
}

API Status aclopCompileAndExecute(const char *name, int32_t input_count, const TensorDesc *const *input_descs,
                                  const DataBuffer *const *inputs, int32_t output_count,
                                  const TensorDesc *const *output_descs, DataBuffer *const *outputs,
                                  const void *attributes, int32_t engine, int32_t compile_type, const char *path,
                                  Stream *stream) {
    CANN_CALL;
    (void)attributes, (void)engine, (void)compile_type, (void)path;
    REQUIRE(name);
    if (!is_known(name)) return choose_compiled(name);
    REQUIRE(input_count > 0 && input_count < MAX_OPERANDS && input_descs && inputs);
    REQUIRE(output_count == 1 && output_descs && outputs);
    TRY(stream_resolve(&stream));

    Call *call = shared_new(sizeof *call, NULL);
    snprintf(call->name, sizeof call->name, "%s", name);
    call->count = input_count + 1;
    Status status = describe(&call->operands[input_count], *output_descs, *outputs);
    for (int i = 0; i < input_count && !status; i++) status = describe(&call->operands[i], input_descs[i], inputs[i]);
    if (!status) {
        double cost = copy_cost(0, 0, (*outputs)->size, true);
        status = submit(stream, (Task){.kind = PYTHON_WORK, .run = run_call, .cost = cost, .shared = {call}});
    }
    shared_drop(call);
    return status;
}
