/* HCCL's operations. Each is one task on a stream, in which every rank talks to every other directly. */
#include "hccl.h"

#include <stdlib.h>
#include <string.h>

#define MAX_TRANSFERS 256
#define EVERYONE UINT32_MAX

typedef enum { MESSAGES, BROADCAST, SCATTER, ALL_GATHER, ALL_TO_ALL, REDUCE_SCATTER, REDUCE, ALL_REDUCE } Kind;

typedef struct {
    Kind kind;
    int32_t dtype, operation;
    uint32_t root;
    char *input, *output;
    size_t input_bytes, output_bytes, count;
    Transfer transfers[MAX_TRANSFERS]; /* all of the work, but for a reduction */
} Plan;

static void add(Plan *plan, bool sends, uint32_t peer, const void *data, size_t bytes) {
    plan->transfers[plan->count++] = (Transfer){sends, peer, (char *)data, bytes};
}

static Status move(Link *link, Plan *plan, double *clock) {
    uint64_t kind = (uint64_t)plan->kind << 16 | plan->dtype << 8 | plan->operation;
    size_t count = plan->count;
    plan->count = 0;
    return exchange(link, plan->transfers, count, kind, clock);
}

/* Each rank reduces one part. Then, but for a reduce-scatter, it hands that to the root or to everyone. */
static Status reduce(Link *link, Plan *plan, double *clock) {
    size_t width = hccl_element_size(plan->dtype), starts[MAX_DEVICES + 1];
    for (uint32_t rank = 0; rank <= link->size; rank++) starts[rank] = plan->input_bytes / width * rank / link->size * width;
    size_t own = starts[link->rank + 1] - starts[link->rank];
    char *rows = checked(malloc(own * link->size + 1));
    for (uint32_t rank = 0; rank < link->size; rank++) {
        add(plan, true, rank, plan->input + starts[rank], starts[rank + 1] - starts[rank]);
        add(plan, false, rank, rows + rank * own, own);
    }
    Status status = move(link, plan, clock);
    if (!status)
        reduce_rows(plan->kind == REDUCE_SCATTER ? plan->output : rows, rows, link->size, own / width, plan->dtype,
                    plan->operation);
    for (uint32_t rank = 0; !status && plan->kind != REDUCE_SCATTER && rank < link->size; rank++) {
        if (plan->root == EVERYONE || plan->root == rank) add(plan, true, rank, rows, own);
        if (plan->output_bytes) add(plan, false, rank, plan->output + starts[rank], starts[rank + 1] - starts[rank]);
    }
    if (!status) status = move(link, plan, clock);
    free(rows);
    return status;
}

static Status check_buffers(const Plan *plan) {
    if (plan->input_bytes) TRY(check_on_device(plan->input, plan->input_bytes));
    if (plan->output_bytes) TRY(check_on_device(plan->output, plan->output_bytes));
    for (const Transfer *each = plan->transfers; each < plan->transfers + plan->count; each++)
        if (each->bytes) TRY(check_on_device(each->data, each->bytes));
    return ACL_SUCCESS;
}

static Status run_plan(Stream *stream, const Task *task) {
    Plan plan = *(const Plan *)task->shared[1];
    if (check_buffers(&plan)) return fail(ACL_ERROR_RT_SYS_DMA, "a collective's memory was freed before it ran");
    double clock = stream->clock;
    {
        UNLOCKED;
        TRY((plan.kind >= REDUCE_SCATTER ? reduce : move)(task->shared[0], &plan, &clock));
    }
    stream->clock = clock;
    maybe_swap_chunks(stream->device, plan.output, plan.output_bytes);
    return ACL_SUCCESS;
}

static Status launch(Link *link, const Plan *plan, Stream *stream) {
    if (stream_resolve(&stream)) return HCCL_E_RUNTIME;
    if (stream->device != link->device) return fail(HCCL_E_PARA, "the stream is not of the communicator's device");
    if (check_buffers(plan)) return HCCL_E_PARA;
    Plan *kept = memcpy(shared_new(sizeof *kept, NULL), plan, sizeof *kept);
    Status status = submit(stream, (Task){.run = run_plan, .cost = machine.task * 1e-6, .shared = {link, kept}});
    shared_drop(kept);
    return status ? HCCL_E_RUNTIME : ACL_SUCCESS;
}

/* Declares `link`, `bytes` for `count` elements, and a `plan` of that kind. */
#define BEGIN(which) \
    CANN_CALL_OR(HCCL_E_RUNTIME); \
    REQUIRE_OR(HCCL_E_PTR, handle_is_live(COMMUNICATORS, communicator)); \
    REQUIRE_OR(HCCL_E_NOT_SUPPORT, hccl_element_size(dtype)); \
    REQUIRE_OR(HCCL_E_NOT_SUPPORT, machine.all_collectives || (which > SCATTER && which != REDUCE)); \
    Link *link = communicator->link; \
    size_t bytes = count * hccl_element_size(dtype); \
    Plan plan = {.kind = which, .dtype = dtype, .root = EVERYONE}
#define EACH_RANK for (uint32_t rank = 0; rank < link->size; rank++)

static Status launch_reduction(Link *link, Plan *plan, void *input, size_t input_bytes, int32_t operation, Stream *stream) {
    bool halves = plan->dtype == HCCL_DATA_TYPE_INT16 || plan->dtype == HCCL_DATA_TYPE_BFP16;
    REQUIRE_OR(HCCL_E_NOT_SUPPORT, (uint32_t)machine.reduces >> plan->dtype & 1);
    REQUIRE_OR(HCCL_E_NOT_SUPPORT, operation >= 0 && operation <= HCCL_REDUCE_MIN);
    REQUIRE_OR(HCCL_E_NOT_SUPPORT, !(operation == HCCL_REDUCE_PROD && halves));
    REQUIRE_OR(HCCL_E_PARA, ((uintptr_t)input | (uintptr_t)plan->output) % hccl_element_size(plan->dtype) == 0);
    plan->input = input, plan->input_bytes = input_bytes, plan->operation = operation;
    return launch(link, plan, stream);
}

API Status HcclAllReduce(void *input, void *output, uint64_t count, int32_t dtype, int32_t operation,
                         Communicator *communicator, Stream *stream) {
    BEGIN(ALL_REDUCE);
    plan.output = output, plan.output_bytes = bytes;
    return launch_reduction(link, &plan, input, bytes, operation, stream);
}

API Status HcclReduce(void *input, void *output, uint64_t count, int32_t dtype, int32_t operation, uint32_t root,
                      Communicator *communicator, Stream *stream) {
    BEGIN(REDUCE);
    REQUIRE_OR(HCCL_E_PARA, root < link->size);
    plan.root = root, plan.output = output, plan.output_bytes = root == link->rank ? bytes : 0;
    return launch_reduction(link, &plan, input, bytes, operation, stream);
}

API Status HcclReduceScatter(void *input, void *output, uint64_t count, int32_t dtype, int32_t operation,
                             Communicator *communicator, Stream *stream) {
    BEGIN(REDUCE_SCATTER);
    plan.output = output, plan.output_bytes = bytes;
    return launch_reduction(link, &plan, input, bytes * link->size, operation, stream);
}

API Status HcclBroadcast(void *data, uint64_t count, int32_t dtype, uint32_t root, Communicator *communicator,
                         Stream *stream) {
    BEGIN(BROADCAST);
    REQUIRE_OR(HCCL_E_PARA, root < link->size);
    EACH_RANK if (link->rank == root && rank != root) add(&plan, true, rank, data, bytes);
    if (link->rank != root) add(&plan, false, root, plan.output = data, plan.output_bytes = bytes);
    return launch(link, &plan, stream);
}

API Status HcclScatter(void *input, void *output, uint64_t count, int32_t dtype, uint32_t root,
                       Communicator *communicator, Stream *stream) {
    BEGIN(SCATTER);
    REQUIRE_OR(HCCL_E_PARA, root < link->size);
    EACH_RANK if (link->rank == root) add(&plan, true, rank, (char *)input + rank * bytes, bytes);
    add(&plan, false, root, plan.output = output, plan.output_bytes = bytes);
    return launch(link, &plan, stream);
}

API Status HcclAllGather(void *input, void *output, uint64_t count, int32_t dtype, Communicator *communicator,
                         Stream *stream) {
    BEGIN(ALL_GATHER);
    plan.output = output, plan.output_bytes = bytes * link->size;
    EACH_RANK {
        add(&plan, true, rank, input, bytes);
        add(&plan, false, rank, plan.output + rank * bytes, bytes);
    }
    return launch(link, &plan, stream);
}

API Status HcclAlltoAll(const void *input, uint64_t count, int32_t dtype, void *output, uint64_t output_count,
                        int32_t output_dtype, Communicator *communicator, Stream *stream) {
    BEGIN(ALL_TO_ALL);
    REQUIRE_OR(HCCL_E_PARA, count == output_count && dtype == output_dtype && (input != output || !count));
    plan.output = output, plan.output_bytes = bytes * link->size;
    EACH_RANK {
        add(&plan, true, rank, (const char *)input + rank * bytes, bytes);
        add(&plan, false, rank, plan.output + rank * bytes, bytes);
    }
    return launch(link, &plan, stream);
}

API Status HcclAlltoAllV(const void *input, const uint64_t *counts, const uint64_t *starts, int32_t dtype, void *output,
                         const uint64_t *output_counts, const uint64_t *output_starts, int32_t output_dtype,
                         Communicator *communicator, Stream *stream) {
    const size_t count = 1;
    BEGIN(ALL_TO_ALL);
    REQUIRE_OR(HCCL_E_PTR, counts && starts && output_counts && output_starts);
    REQUIRE_OR(HCCL_E_PARA, dtype == output_dtype);
    EACH_RANK {
        char *part = (char *)output + output_starts[rank] * bytes;
        add(&plan, true, rank, (const char *)input + starts[rank] * bytes, counts[rank] * bytes);
        add(&plan, false, rank, part, output_counts[rank] * bytes);
        if (output_counts[rank] * bytes > plan.output_bytes) plan.output = part, plan.output_bytes = output_counts[rank] * bytes;
    }
    return launch(link, &plan, stream);
}

/* Between HcclGroupStart and HcclGroupEnd, sends and receives gather here and are then launched as one. */
static struct {
    int depth;
    Link *link;
    Stream *stream;
    Plan plan;
} group;

static Status launch_group(void) {
    Link *link = group.link;
    Plan plan = group.plan;
    group.link = NULL, group.plan = (Plan){0};
    Status status = link ? launch(link, &plan, group.stream) : ACL_SUCCESS;
    shared_drop(link);
    return status;
}

API Status HcclGroupStart(void) {
    CANN_CALL_OR(HCCL_E_RUNTIME);
    group.depth++;
    return ACL_SUCCESS;
}

API Status HcclGroupEnd(void) {
    CANN_CALL_OR(HCCL_E_RUNTIME);
    REQUIRE_OR(HCCL_E_PARA, group.depth > 0);
    return --group.depth ? ACL_SUCCESS : launch_group();
}

static Status message(bool sends, void *data, uint64_t count, int32_t dtype, uint32_t peer, Communicator *communicator,
                      Stream *stream) {
    BEGIN(MESSAGES);
    (void)plan;
    REQUIRE_OR(HCCL_E_PARA, peer < link->size && (peer != link->rank || group.depth));
    REQUIRE_OR(HCCL_E_NOT_SUPPORT, group.plan.count < MAX_TRANSFERS && (!group.link || group.link == link));
    const Member *all = link->segment->members, *ours = &all[link->rank], *theirs = &all[peer];
    Member ends[] = {{.device = ours->device, .host = ours->host}, {.device = theirs->device, .host = theirs->host}};
    TRY(check_wiring(ends, 2));
    if (!group.link) group.link = shared_hold(link), group.stream = stream;
    add(&group.plan, sends, peer, data, bytes);
    if (!sends) group.plan.output = data, group.plan.output_bytes = bytes;
    return group.depth ? ACL_SUCCESS : launch_group();
}

API Status HcclSend(void *data, uint64_t count, int32_t dtype, uint32_t peer, Communicator *communicator, Stream *stream) {
    CANN_CALL_OR(HCCL_E_RUNTIME);
    return message(true, data, count, dtype, peer, communicator, stream);
}

API Status HcclRecv(void *data, uint64_t count, int32_t dtype, uint32_t peer, Communicator *communicator, Stream *stream) {
    CANN_CALL_OR(HCCL_E_RUNTIME);
    return message(false, data, count, dtype, peer, communicator, stream);
}

API Status HcclBatchSendRecv(HcclSendRecvItem *items, uint32_t count, Communicator *communicator, Stream *stream) {
    CANN_CALL_OR(HCCL_E_RUNTIME);
    REQUIRE_OR(HCCL_E_PTR, items);
    Status status = HcclGroupStart();
    for (const HcclSendRecvItem *item = items; !status && item < items + count; item++)
        status = message(item->sendRecvType == HCCL_SEND, item->buf, item->count, item->dataType, item->remoteRank,
                         communicator, stream);
    if (status) group.plan.count = 0;
    Status ending = HcclGroupEnd();
    return status ? status : ending;
}
