/* ONNX Runtime through its C interface: a table of functions whose order never changes. The library is the one in its
 * Python package, so a C program can run models too. atc has named the graph's ports input:N and output:N.
 */
#include "models.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    GET_ERROR_MESSAGE = 2, CREATE_ENV = 3, CREATE_SESSION_FROM_ARRAY = 8, RUN = 9, CREATE_SESSION_OPTIONS = 10,
    SET_INTRA_OP_NUM_THREADS = 24, CREATE_TENSOR_WITH_DATA = 49, GET_TENSOR_MUTABLE_DATA = 51, GET_DIMENSIONS_COUNT = 61,
    GET_DIMENSIONS = 62, GET_TENSOR_TYPE_AND_SHAPE = 65, CREATE_CPU_MEMORY_INFO = 69, RELEASE_STATUS = 93,
    RELEASE_SESSION = 95, RELEASE_VALUE = 96, RELEASE_TYPE_AND_SHAPE = 99,
};
enum { API_VERSION = 1, LOG_ONLY_FATAL = 4 };

typedef void *(*Call)(); /* every argument is a pointer or an integer of the width that is passed */
static const Call *table;
static void *environment, *options, *host_memory;

static Status check(void *status, Status code) {
    if (!status) return ACL_SUCCESS;
    note_failure("ONNX Runtime: %s", (const char *)table[GET_ERROR_MESSAGE](status));
    table[RELEASE_STATUS](status);
    return code;
}

static void start(void) {
    const char *path = getenv("ASCENDBENCH_EMULATOR_ONNX_RUNTIME"), *threads = getenv("OMP_NUM_THREADS");
    void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
    Call *(*base)(void) = library ? (Call *(*)(void))dlsym(library, "OrtGetApiBase") : NULL;
    if (!base || !(table = base()[0](API_VERSION))) return;
    if (table[CREATE_ENV](LOG_ONLY_FATAL, "ascendbench", &environment) || table[CREATE_SESSION_OPTIONS](&options) ||
        table[SET_INTRA_OP_NUM_THREADS](options, threads ? atoi(threads) : 0) ||
        table[CREATE_CPU_MEMORY_INFO](0, 0, &host_memory))
        table = NULL;
}

Status ort_open(const void *graph, size_t size, void **session) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (!table) return fail(ACL_ERROR_GE_LOAD_MODEL, "running a model needs the Python package onnxruntime");
    return check(table[CREATE_SESSION_FROM_ARRAY](environment, graph, size, options, session), ACL_ERROR_GE_LOAD_MODEL);
}

void ort_close(void *session) { table[RELEASE_SESSION](session); }

void ort_release(Operand *output) {
    if (output->value) table[RELEASE_VALUE](output->value);
    output->value = NULL;
}

static Status describe(Operand *output, const Port *port) {
    void *facts;
    size_t rank = 0;
    TRY(check(table[GET_TENSOR_TYPE_AND_SHAPE](output->value, &facts), ACL_ERROR_RT_MODEL_EXECUTE));
    table[GET_DIMENSIONS_COUNT](facts, &rank);
    if (rank <= MAX_RANK) table[GET_DIMENSIONS](facts, output->shape.dims, rank);
    table[RELEASE_TYPE_AND_SHAPE](facts);
    if (rank > MAX_RANK) return fail(ACL_ERROR_RT_MODEL_EXECUTE, "an output has over %d dimensions", MAX_RANK);
    output->shape.rank = (int64_t)rank;
    output->size = element_size(port->dtype);
    while (rank--) output->size *= output->shape.dims[rank];
    return check(table[GET_TENSOR_MUTABLE_DATA](output->value, &output->data), ACL_ERROR_RT_MODEL_EXECUTE);
}

Status ort_run(void *session, const Interface *interface, const Operand *inputs, Operand *outputs) {
    size_t given = graph_inputs(interface), count = given + interface->outputs;
    char texts[count][32];
    const char *names[count];
    void *values[count];
    Status status = ACL_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        snprintf(texts[i], sizeof texts[i], i < given ? "input:%zu" : "output:%zu", i < given ? i : i - given);
        names[i] = texts[i];
        values[i] = NULL;
        if (i >= given || status) continue;
        const Operand *input = &inputs[i];
        status = check(table[CREATE_TENSOR_WITH_DATA](host_memory, input->data, input->size, input->shape.dims,
                                                      (size_t)input->shape.rank, (int)interface->ports[i].onnx_dtype,
                                                      &values[i]), ACL_ERROR_RT_MODEL_EXECUTE);
    }
    if (!status)
        status = check(table[RUN](session, NULL, names, values, given, names + given, count - given, values + given),
                       ACL_ERROR_RT_MODEL_EXECUTE);
    for (size_t i = 0; i < given; i++)
        if (values[i]) table[RELEASE_VALUE](values[i]);
    for (size_t i = given; i < count; i++) {
        outputs[i - given].value = values[i];
        if (!status) status = describe(&outputs[i - given], &interface->ports[interface->inputs + i - given]);
    }
    return status;
}
