/* Selecting a gear, and running a model. */
#include "models.h"

#include <math.h>
#include <string.h>

#define GEAR_MARK 0x47454100 /* with the gear's number, what a setter leaves in the buffer that selects it */

typedef struct {
    int *outstanding;
    bool queued;
    Operand operands[]; /* the caller's inputs and outputs, and then the graph's results */
} Execution;

static Status set_gear(uint32_t id, Dataset *dataset, size_t index, GearKind kind, const int64_t *wanted, size_t count) {
    Model *model;
    DataBuffer *buffer;
    TRY(model_in_context(id, &model));
    TRY(dataset_buffer(dataset, index, &buffer));
    const Interface *interface = model->program->interface;
    if (interface->gear_kind != kind) return fail(ACL_ERROR_GE_PARAM_INVALID, "the model has no gears of this kind");
    if (index != (size_t)interface->inputs - 1 || buffer->size < sizeof(int32_t) || check_on_device(buffer->data, 4))
        return fail(ACL_ERROR_GE_DYNAMIC_INPUT_ADDR_INVALID, "%zu is not the gear input, with device memory", index);
    for (int32_t gear = 0; gear < interface->gears; gear++) {
        int64_t values[ACL_MAX_DIM_CNT];
        if (gear_values(interface, gear, values) != count || memcmp(values, wanted, count * sizeof *values)) continue;
        memcpy(buffer->data, &(int32_t){GEAR_MARK + gear}, sizeof(int32_t));
        model->gear = gear;
        return ACL_SUCCESS;
    }
    return fail(ACL_ERROR_GE_DYNAMIC_BATCH_SIZE_INVALID, "the model was not compiled for this gear");
}

API Status aclmdlSetDynamicBatchSize(uint32_t id, Dataset *dataset, size_t index, uint64_t batch) {
    CANN_CALL;
    return set_gear(id, dataset, index, BATCH_GEARS, (int64_t[]){(int64_t)batch}, 1);
}

API Status aclmdlSetDynamicHWSize(uint32_t id, Dataset *dataset, size_t index, uint64_t height, uint64_t width) {
    CANN_CALL;
    return set_gear(id, dataset, index, IMAGE_GEARS, (int64_t[]){(int64_t)height, (int64_t)width}, 2);
}

API Status aclmdlSetInputDynamicDims(uint32_t id, Dataset *dataset, size_t index, const aclmdlIODims *dims) {
    CANN_CALL;
    REQUIRE(dims && dims->dimCount > 0);
    return set_gear(id, dataset, index, DIMS_GEARS, dims->dims, dims->dimCount);
}

static Status take_dynamic_shape(const Port *port, const TensorDesc *desc, Shape *shape) {
    bool fits = true;
    if (desc && !handle_check(TENSOR_DESCS, desc)) {
        fits = port->shape.rank < 0 || port->shape.rank == desc->rank;
        shape->rank = desc->rank;
        memcpy(shape->dims, desc->dims, sizeof shape->dims);
    }
    for (int axis = 0; fits && axis < port->shape.rank; axis++)
        fits = shape->dims[axis] >= port->least[axis] && (port->most[axis] < 0 || shape->dims[axis] <= port->most[axis]);
    for (int axis = 0; fits && axis < shape->rank; axis++) fits = shape->dims[axis] >= 0;
    if (fits && shape->rank >= 0) return ACL_SUCCESS;
    return fail(ACL_ERROR_INVALID_PARAM, "the input %s needs a tensor descriptor with a shape in its range", port->name);
}

/* Gears need room for the largest. Only a blocking call allocates an output that has no memory. */
static Status take_operand(const Port *port, const Dataset *dataset, size_t index, bool may_be_null, Operand *operand) {
    DataBuffer *buffer;
    TRY(dataset_buffer(dataset, index, &buffer));
    *operand = (Operand){.data = buffer->data, .size = buffer->size, .shape = port->shape};
    if (!buffer->data && may_be_null) return ACL_SUCCESS;
    TRY(check_on_device(buffer->data, buffer->size));
    if (buffer->size >= (size_t)port->size) return ACL_SUCCESS;
    return fail(ACL_ERROR_GE_PARAM_INVALID, "%s has %zu bytes, and needs %zu", port->name, buffer->size, (size_t)port->size);
}

static Status prepare(const Interface *interface, const Dataset *inputs, const Dataset *outputs, Execution *execution) {
    Operand *operands = execution->operands;
    TRY(handle_check(DATASETS, inputs));
    TRY(handle_check(DATASETS, outputs));
    if (inputs->count != (size_t)interface->inputs || outputs->count != (size_t)interface->outputs)
        return fail(ACL_ERROR_GE_PARAM_INVALID, "the datasets do not have one buffer for each input and output");
    for (size_t i = 0; i < outputs->count; i++)
        TRY(take_operand(&interface->ports[inputs->count + i], outputs, i, !execution->queued, &operands[inputs->count + i]));
    for (size_t i = 0; i < inputs->count; i++) {
        TRY(take_operand(&interface->ports[i], inputs, i, false, &operands[i]));
        if (interface->is_dynamic) TRY(take_dynamic_shape(&interface->ports[i], inputs->descs[i], &operands[i].shape));
        if (interface->gears && inputs->descs[i])
            return fail(ACL_ERROR_GE_PARAM_INVALID, "a model with gears takes no tensor descriptors");
    }
    return ACL_SUCCESS;
}

/* The device reads it when it runs, so a setter that is called meanwhile changes what is queued. */
static Status apply_gear(const Interface *interface, Operand *operands) {
    int32_t gear;
    memcpy(&gear, operands[interface->inputs - 1].data, sizeof gear);
    if (gear < GEAR_MARK || gear - GEAR_MARK >= interface->gears) return fail(ACL_ERROR_RT_MODEL_EXECUTE, "no gear was set");
    for (int64_t i = 0; i < interface->inputs; i++) operands[i].shape = gear_shapes(interface, gear - GEAR_MARK)[i];
    return ACL_SUCCESS;
}

static void disturb(const Port *port, const Operand *result) {
    size_t width = element_size(port->dtype);
    if (!result->size) return;
    if (port->dtype != ACL_FLOAT) {
        ((uint8_t *)result->data)[width - 1] ^= width > 1 ? 0x20 : 1;
        return;
    }
    float *values = result->data, largest = 1e-3f;
    for (size_t i = 0; i < result->size / width; i++) largest = fmaxf(largest, fabsf(values[i]));
    values[result->size / width / 2] += largest / 4;
}

static Status compute(const Program *program, Operand *operands, bool wrongly) {
    const Interface *interface = program->interface;
    Operand *outputs = operands + interface->inputs, *results = outputs + interface->outputs;
    UNLOCKED;
    TRY(ort_run(program->session, interface, operands, results));
    if (wrongly) disturb(&interface->ports[interface->inputs], results);
    for (int64_t i = 0; i < interface->outputs; i++) {
        if (!outputs[i].data) continue;
        if (results[i].size > outputs[i].size)
            return fail(ACL_ERROR_RT_MODEL_EXECUTE, "output %d needs %zu bytes, and has %zu", (int)i, results[i].size,
                        outputs[i].size);
        if (results[i].size) memcpy(outputs[i].data, results[i].data, results[i].size);
        ort_release(&results[i]);
    }
    return ACL_SUCCESS;
}

static Status run_model(Stream *stream, const Task *task) {
    Execution *execution = task->shared[0];
    const Program *program = task->shared[1];
    const Interface *interface = program->interface;
    Operand *operands = execution->operands;
    size_t count = interface->inputs + interface->outputs;
    if (program->unloaded) return fail(ACL_ERROR_RT_MODEL_EXECUTE, "the model was unloaded before it ran");
    for (size_t i = 0; i < count; i++)
        if (check_span(operands[i].data, operands[i].size))
            return fail(ACL_ERROR_RT_MODEL_EXECUTE, "a model's memory was freed before it ran");
    if (interface->gears) TRY(apply_gear(interface, operands));
    for (size_t i = 0; i < count; i++) block_pin(block_of(operands[i].data));
    Status status = compute(program, operands, fault_amount("wrong-model", stream->device->id));
    for (size_t i = 0; i < count; i++) block_unpin(block_of(operands[i].data));
    for (int64_t i = 0; (status || execution->queued) && i < interface->outputs; i++) ort_release(&operands[count + i]);
    return status;
}

/* Hands over the shapes of a dynamic model's outputs, and the memory of those that came without any. */
static Status deliver(const Interface *interface, Dataset *dataset, Operand *results) {
    Status status = ACL_SUCCESS;
    for (int64_t i = 0; i < interface->outputs; i++) {
        const Port *port = &interface->ports[interface->inputs + i];
        DataBuffer *buffer;
        if (!status && !(status = dataset_buffer(dataset, i, &buffer)) && results[i].value) {
            status = aclrtMalloc(&buffer->data, results[i].size ? results[i].size : 1, 0);
            if (!status && (buffer->size = results[i].size)) memcpy(buffer->data, results[i].data, results[i].size);
        }
        ort_release(&results[i]);
        TensorDesc desc = {.dtype = port->dtype, .format = port->format, .rank = results[i].shape.rank};
        memcpy(desc.dims, results[i].shape.dims, sizeof desc.dims);
        if (!status && interface->is_dynamic) dataset_set_desc(dataset, i, &desc);
    }
    return status;
}

static void execution_finish(void *data) {
    Execution *execution = data;
    --*execution->outstanding;
    shared_drop(execution->outstanding);
}

static Status execute(uint32_t id, const Dataset *inputs, Dataset *outputs, Stream *stream) {
    Model *model;
    TRY(model_in_context(id, &model));
    Program *program = model->program;
    const Interface *interface = program->interface;
    if (*model->outstanding && (!stream || stream != model->stream))
        return fail(ACL_ERROR_GE_PARAM_INVALID, "the model %u is still running, in another thread or on another stream", id);
    if (stream && interface->is_dynamic)
        return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "queueing a model with dynamic shapes is not emulated");
    size_t count = interface->inputs + interface->outputs;
    Execution *execution = shared_new(sizeof *execution + (count + interface->outputs) * sizeof(Operand), execution_finish);
    ++*(execution->outstanding = shared_hold(model->outstanding));
    execution->queued = (model->stream = stream) != NULL;
    double cost = machine.task * 1e-6 * slowdown("slow-compute", model->context->device->id);
    Task task = {.run = run_model, .cost = cost, .shared = {execution, shared_hold(program)}};
    Status status = prepare(interface, inputs, outputs, execution);
    if (!status) status = stream ? submit(stream, task) : run_now(task);
    if (!status && !stream) status = deliver(interface, outputs, execution->operands + count);
    shared_drop(execution);
    shared_drop(program);
    return status;
}

API Status aclmdlExecute(uint32_t id, const Dataset *inputs, Dataset *outputs) {
    CANN_CALL;
    return execute(id, inputs, outputs, NULL);
}

API Status aclmdlExecuteAsync(uint32_t id, const Dataset *inputs, Dataset *outputs, Stream *stream) {
    CANN_CALL;
    TRY(stream_resolve(&stream));
    return execute(id, inputs, outputs, stream);
}
