/* What a model says about its inputs, outputs and gears. */
#include "models.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    Interface *interface;
    uint32_t id;
} ModelDesc;

API ModelDesc *aclmdlCreateDesc(void) {
    CANN_CALL_OR(NULL);
    return handle_new(MODEL_DESCS, sizeof(ModelDesc));
}

API Status aclmdlDestroyDesc(ModelDesc *desc) {
    CANN_CALL;
    TRY(handle_check(MODEL_DESCS, desc));
    shared_drop(desc->interface);
    handle_free(MODEL_DESCS, desc);
    return ACL_SUCCESS;
}

API Status aclmdlGetDesc(ModelDesc *desc, uint32_t id) {
    CANN_CALL;
    Model *model;
    TRY(handle_check(MODEL_DESCS, desc));
    TRY(model_with_id(id, &model));
    shared_drop(desc->interface);
    *desc = (ModelDesc){shared_hold(model->program->interface), id};
    return ACL_SUCCESS;
}

static Status check_desc(const ModelDesc *desc) {
    TRY(handle_check(MODEL_DESCS, desc));
    return desc->interface ? ACL_SUCCESS : fail(ACL_ERROR_INVALID_PARAM, "aclmdlGetDesc has not filled this in");
}

/* NULL, with a message, if there is none. */
static const Port *port_at(const ModelDesc *desc, bool output, size_t index) {
    if (check_desc(desc)) return NULL;
    const Interface *interface = desc->interface;
    if (index < (size_t)(output ? interface->outputs : interface->inputs))
        return &interface->ports[(output ? interface->inputs : 0) + index];
    note_failure("the model has no %s %zu", output ? "output" : "input", index);
    return NULL;
}

API size_t aclmdlGetNumInputs(ModelDesc *desc) {
    CANN_CALL_OR(0);
    return check_desc(desc) ? 0 : desc->interface->inputs;
}

API size_t aclmdlGetNumOutputs(ModelDesc *desc) {
    CANN_CALL_OR(0);
    return check_desc(desc) ? 0 : desc->interface->outputs;
}

#define FIELD(output, field, otherwise) \
    CANN_CALL_OR(otherwise); \
    const Port *port = port_at(desc, output, index); \
    return port ? port->field : otherwise

API size_t aclmdlGetInputSizeByIndex(ModelDesc *desc, size_t index) { FIELD(false, size, 0); }
API size_t aclmdlGetOutputSizeByIndex(ModelDesc *desc, size_t index) { FIELD(true, size, 0); }
API const char *aclmdlGetInputNameByIndex(const ModelDesc *desc, size_t index) { FIELD(false, name, ""); }
API const char *aclmdlGetOutputNameByIndex(const ModelDesc *desc, size_t index) { FIELD(true, name, ""); }
API int32_t aclmdlGetInputFormat(const ModelDesc *desc, size_t index) { FIELD(false, format, -1); }
API int32_t aclmdlGetOutputFormat(const ModelDesc *desc, size_t index) { FIELD(true, format, -1); }
API int32_t aclmdlGetInputDataType(const ModelDesc *desc, size_t index) { FIELD(false, dtype, -1); }
API int32_t aclmdlGetOutputDataType(const ModelDesc *desc, size_t index) { FIELD(true, dtype, -1); }

static Status give_dims(const Port *port, const Shape *shape, aclmdlIODims *out) {
    if (!port) return ACL_ERROR_INVALID_PARAM;
    REQUIRE(out);
    shape = shape ? shape : &port->shape;
    *out = (aclmdlIODims){.dimCount = shape->rank < 0 ? 1 : shape->rank, .dims = {ACL_UNKNOWN_RANK}};
    snprintf(out->name, sizeof out->name, "%.127s", port->name);
    if (shape->rank >= 0) memcpy(out->dims, shape->dims, sizeof shape->dims);
    return ACL_SUCCESS;
}

API Status aclmdlGetInputDims(const ModelDesc *desc, size_t index, aclmdlIODims *out) {
    CANN_CALL;
    return give_dims(port_at(desc, false, index), NULL, out);
}

API Status aclmdlGetOutputDims(const ModelDesc *desc, size_t index, aclmdlIODims *out) {
    CANN_CALL;
    return give_dims(port_at(desc, true, index), NULL, out);
}

API Status aclmdlGetCurOutputDims(const ModelDesc *desc, size_t index, aclmdlIODims *out) {
    CANN_CALL;
    Model *model;
    const Port *port = port_at(desc, true, index);
    if (!port) return ACL_ERROR_INVALID_PARAM;
    TRY(model_with_id(desc->id, &model));
    const Interface *interface = desc->interface;
    if (interface->is_dynamic) return fail(ACL_ERROR_API_NOT_SUPPORT, "read a dynamic model's shapes from its dataset");
    return give_dims(port, model->gear < 0 ? NULL : &gear_shapes(interface, model->gear)[interface->inputs + index], out);
}

API Status aclmdlGetInputDimsRange(const ModelDesc *desc, size_t index, aclmdlIODimsRange *out) {
    CANN_CALL;
    const Port *port = port_at(desc, false, index);
    if (!port) return ACL_ERROR_INVALID_PARAM;
    REQUIRE(out);
    out->rangeCount = desc->interface->is_dynamic && port->shape.rank > 0 ? port->shape.rank : 0;
    for (size_t axis = 0; axis < out->rangeCount; axis++)
        out->range[axis][0] = port->least[axis], out->range[axis][1] = port->most[axis];
    return ACL_SUCCESS;
}

static Status find_port(const ModelDesc *desc, bool output, const char *name, size_t *index) {
    TRY(check_desc(desc));
    REQUIRE(name && index);
    for (const Port *port = port_at(desc, output, *index = 0); port; port = port_at(desc, output, ++*index))
        if (!strcmp(port->name, name)) return ACL_SUCCESS;
    return fail(ACL_ERROR_INVALID_PARAM, "the model has no %s named %s", output ? "output" : "input", name);
}

API Status aclmdlGetInputIndexByName(const ModelDesc *desc, const char *name, size_t *index) {
    CANN_CALL;
    return find_port(desc, false, name, index);
}

API Status aclmdlGetOutputIndexByName(const ModelDesc *desc, const char *name, size_t *index) {
    CANN_CALL;
    return find_port(desc, true, name, index);
}

/* A batch or an image size is the variable extents of the first input that has any. Dims are all of every input's. */
size_t gear_values(const Interface *interface, int64_t gear, int64_t values[ACL_MAX_DIM_CNT]) {
    size_t count = 0;
    bool all = interface->gear_kind == DIMS_GEARS;
    for (int64_t i = 0; i < graph_inputs(interface) && (all || !count); i++) {
        const Shape *declared = &interface->ports[i].shape, *actual = &gear_shapes(interface, gear)[i];
        for (int axis = 0; axis < declared->rank && count < ACL_MAX_DIM_CNT; axis++)
            if (all || declared->dims[axis] < 0) values[count++] = actual->dims[axis];
    }
    return count;
}

static size_t gears_of(const ModelDesc *desc, GearKind kind) {
    return desc->interface->gear_kind == kind ? desc->interface->gears : 0;
}

API Status aclmdlGetDynamicBatch(const ModelDesc *desc, aclmdlBatch *out) {
    CANN_CALL;
    int64_t values[ACL_MAX_DIM_CNT] = {0};
    TRY(check_desc(desc));
    REQUIRE(out);
    out->batchCount = gears_of(desc, BATCH_GEARS);
    for (size_t gear = 0; gear < out->batchCount; gear++) {
        gear_values(desc->interface, gear, values);
        out->batch[gear] = values[0];
    }
    return ACL_SUCCESS;
}

API Status aclmdlGetDynamicHW(const ModelDesc *desc, size_t index, aclmdlHW *out) {
    CANN_CALL;
    int64_t values[ACL_MAX_DIM_CNT] = {0};
    TRY(check_desc(desc));
    (void)index; /* the manual asks for -1, and CANN's source ignores it */
    REQUIRE(out);
    out->hwCount = gears_of(desc, IMAGE_GEARS);
    for (size_t gear = 0; gear < out->hwCount; gear++) {
        gear_values(desc->interface, gear, values);
        out->hw[gear][0] = values[0], out->hw[gear][1] = values[1];
    }
    return ACL_SUCCESS;
}

API Status aclmdlGetInputDynamicGearCount(const ModelDesc *desc, size_t index, size_t *count) {
    CANN_CALL;
    TRY(check_desc(desc));
    REQUIRE(count && index == SIZE_MAX);
    *count = gears_of(desc, DIMS_GEARS);
    return ACL_SUCCESS;
}

API Status aclmdlGetInputDynamicDims(const ModelDesc *desc, size_t index, aclmdlIODims *out, size_t count) {
    CANN_CALL;
    TRY(check_desc(desc));
    REQUIRE(out && index == SIZE_MAX && count >= gears_of(desc, DIMS_GEARS));
    for (size_t gear = 0; gear < gears_of(desc, DIMS_GEARS); gear++)
        out[gear].dimCount = gear_values(desc->interface, gear, out[gear].dims);
    return ACL_SUCCESS;
}
