/* Loading and unloading offline models. */
#include "models.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_BYTES = 256, PLATFORM_AT = 160, LENGTH_AT = 184, PARTITIONS = 2, MAX_PORTS = 4096, MAX_GEARS = 128 };
#define PLATFORM "EMULATOR ONLY"

typedef struct {
    uint32_t count;
    ModelPartitionMemInfo entries[PARTITIONS];
} Table;

static bool has_id(const void *model, const void *id) { return ((const Model *)model)->id == *(const uint32_t *)id; }

Status model_with_id(uint32_t id, Model **out) {
    *out = handle_find(MODELS, has_id, &id);
    return *out ? ACL_SUCCESS : fail(ACL_ERROR_GE_EXEC_MODEL_ID_INVALID, "no model is loaded with the id %u", id);
}

Status model_in_context(uint32_t id, Model **out) {
    Context *context;
    TRY(context_current(&context));
    TRY(model_with_id(id, out));
    if ((*out)->context == context) return ACL_SUCCESS;
    return fail(ACL_ERROR_RT_STREAM_CONTEXT, "the model %u was loaded in another context", id);
}

static bool is_sound(const Interface *interface, size_t size) {
    if (size < sizeof *interface || interface->gears < 0 || interface->gears > MAX_GEARS) return false;
    if (interface->inputs < (interface->gears != 0) || interface->inputs > MAX_PORTS) return false;
    if (interface->outputs < 1 || interface->outputs > MAX_PORTS || interface->soc[sizeof interface->soc - 1]) return false;
    if ((const char *)gear_shapes(interface, interface->gears) != (const char *)interface + size) return false;
    int64_t ports = interface->inputs + interface->outputs;
    for (int64_t i = 0; i < ports * (1 + interface->gears); i++) {
        const Shape *shape = i < ports ? &interface->ports[i].shape : &gear_shapes(interface, 0)[i - ports];
        if (shape->rank > MAX_RANK || (shape->rank < 0 && shape->rank != ACL_UNKNOWN_RANK)) return false;
        if (i < ports && interface->ports[i].name[sizeof interface->ports->name - 1]) return false;
    }
    return true;
}

/* The first partition is the interface, and the second the ONNX graph. */
static Status unpack(const char *data, size_t size, Interface **interface, const char **graph, size_t *graph_size) {
    uint32_t magic = 0;
    uint64_t length = 0;
    Table table;
    if (size >= HEADER_BYTES) memcpy(&magic, data, sizeof magic), memcpy(&length, data + LENGTH_AT, sizeof length);
    bool is_om = magic == MODEL_FILE_MAGIC_NUM, is_zip = size > 4 && !memcmp(data, "PK\3\4", 4);
    if (!is_om && !is_zip) return fail(ACL_ERROR_GE_PARAM_INVALID, "this is not an offline model");
    if (is_zip || strncmp(data + PLATFORM_AT, PLATFORM, sizeof PLATFORM))
        return fail(ACL_ERROR_GE_LOAD_MODEL, "this model was compiled for Ascend hardware, and the emulator cannot run "
                                             "it; convert its ONNX again under `ascendbench emulate`");
    if (length != size - HEADER_BYTES || length < sizeof table)
        return fail(ACL_ERROR_GE_EXEC_MODEL_DATA_SIZE_INVALID, "the model's size is not the one in its header");
    memcpy(&table, data + HEADER_BYTES, sizeof table);
    const char *body = data + HEADER_BYTES + sizeof table;
    size_t first = table.entries[0].mem_size, room = length - sizeof table;
    if (table.count != PARTITIONS || first > room || table.entries[1].mem_size != room - first)
        return fail(ACL_ERROR_GE_LOAD_MODEL, "the model's table of partitions is damaged");
    *interface = memcpy(shared_new(first, NULL), body, first);
    *graph = body + first, *graph_size = room - first;
    if (is_sound(*interface, first)) return ACL_SUCCESS;
    shared_drop(*interface);
    return fail(ACL_ERROR_GE_LOAD_MODEL, "the model's description is damaged");
}

static void program_finish(void *data) {
    Program *program = data;
    if (program->session) ort_close(program->session);
    shared_drop(program->interface);
}

static Status open_unlocked(const char *graph, size_t size, void **session) {
    UNLOCKED;
    return ort_open(graph, size, session);
}

API Status aclmdlLoadFromMem(const void *data, size_t size, uint32_t *id) {
    CANN_CALL;
    static uint32_t loads;
    Context *context;
    Interface *interface = NULL;
    const char *graph = NULL;
    size_t graph_size = 0;
    void *weights = NULL;
    REQUIRE(data && size > 0 && id);
    TRY(context_current(&context));
    TRY(unpack(data, size, &interface, &graph, &graph_size));
    Program *program = shared_new(sizeof *program, program_finish);
    program->interface = interface;
    Status status = ACL_SUCCESS;
    if (strcmp(interface->soc, machine.soc))
        status = fail(ACL_ERROR_GE_LOAD_MODEL, "the model is for %s, and the device is %s", interface->soc, machine.soc);
    if (status || (status = open_unlocked(graph, graph_size, &program->session)) ||
        (status = aclrtMalloc(&weights, size, 0))) {
        shared_drop(program);
        return status;
    }
    Model *model = handle_new(MODELS, sizeof *model);
    *model = (Model){.id = *id = ++loads, .context = context, .program = program, .weights = weights, .gear = -1,
                     .outstanding = shared_new(sizeof(int), NULL)};
    return ACL_SUCCESS;
}

API Status aclmdlLoadFromFile(const char *path, uint32_t *id) {
    CANN_CALL;
    struct stat facts;
    REQUIRE(path && id);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    void *data = file < 0 || fstat(file, &facts) ? MAP_FAILED : mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (file >= 0) close(file);
    if (data == MAP_FAILED) return fail(ACL_ERROR_GE_EXEC_MODEL_PATH_INVALID, "cannot read %s", path);
    Status status = aclmdlLoadFromMem(data, facts.st_size, id);
    munmap(data, facts.st_size);
    return status;
}

API Status aclmdlUnload(uint32_t id) {
    CANN_CALL;
    Model *model;
    TRY(model_in_context(id, &model));
    Status status = aclrtFree(model->weights);
    model->program->unloaded = true;
    shared_drop(model->program);
    shared_drop(model->outstanding);
    handle_free(MODELS, model);
    return status;
}
