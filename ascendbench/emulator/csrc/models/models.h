/* Offline models. container.py writes what these structs read. */
#pragma once

#include "../runtime/descriptors.h"

typedef struct {
    int64_t rank, dims[MAX_RANK]; /* a rank of ACL_UNKNOWN_RANK has no dims */
} Shape;

typedef struct {
    char name[256];
    int64_t dtype, onnx_dtype, format, size;
    Shape shape;
    int64_t least[MAX_RANK], most[MAX_RANK]; /* -1 for no limit */
} Port;

typedef enum { NO_GEARS, BATCH_GEARS, IMAGE_GEARS, DIMS_GEARS } GearKind;

/* Followed by a Port for each input and each output, and then, for each gear, a Shape for each of those ports. With
 * gears the last input is the one that selects them, which the graph does not have.
 */
typedef struct {
    char soc[32];
    int64_t gear_kind, gears, inputs, outputs, is_dynamic;
    Port ports[];
} Interface;

static inline const Shape *gear_shapes(const Interface *interface, int64_t gear) {
    int64_t ports = interface->inputs + interface->outputs;
    return (const Shape *)(interface->ports + ports) + gear * ports;
}

static inline int64_t graph_inputs(const Interface *interface) { return interface->inputs - (interface->gears != 0); }

/* Shared with the executions that are still queued. */
typedef struct {
    Interface *interface; /* shared with descriptions too */
    void *session;
    bool unloaded;
} Program;

typedef struct {
    uint32_t id;
    Context *context;
    Program *program;
    void *weights;    /* stands for the device memory that they would take */
    int64_t gear;     /* the latest that was set, or -1 */
    Stream *stream;   /* of the latest execution */
    int *outstanding; /* shared: executions that have not ended */
} Model;

typedef struct {
    size_t count;
    DataBuffer **buffers;
    TensorDesc **descs;
} Dataset;

/* models.c */
Status model_with_id(uint32_t id, Model **out);
Status model_in_context(uint32_t id, Model **out);

/* model_descs.c: the values that name a gear. Returns how many. */
size_t gear_values(const Interface *interface, int64_t gear, int64_t values[ACL_MAX_DIM_CNT]);

/* datasets.c */
Status dataset_buffer(const Dataset *dataset, size_t index, DataBuffer **out);
void dataset_set_desc(Dataset *dataset, size_t index, const TensorDesc *desc);

/* onnx_runtime.c. None of these needs the lock. */
typedef struct {
    void *data;
    size_t size;
    Shape shape;
    void *value; /* of an output: what owns its data */
} Operand;
Status ort_open(const void *graph, size_t size, void **session);
Status ort_run(void *session, const Interface *interface, const Operand *inputs, Operand *outputs);
void ort_release(Operand *output);
void ort_close(void *session);
