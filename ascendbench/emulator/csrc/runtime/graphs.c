/* Capturing one stream's work and replaying it with a single launch. */
#include "../emulator.h"

API Status aclmdlRICaptureBegin(Stream *stream, int32_t mode) {
    CANN_CALL;
    static uint32_t graphs_made;
    REQUIRE(stream && mode >= 0 && mode <= 2);
    TRY(stream_resolve(&stream));
    if (stream->capture) return fail(ACL_ERROR_RT_STREAM_CAPTURED, "the stream is being captured already");
    stream->capture = handle_new(GRAPHS, sizeof(Graph));
    *stream->capture = (Graph){.context = stream->context, .id = ++graphs_made};
    return ACL_SUCCESS;
}

API Status aclmdlRICaptureGetInfo(Stream *stream, int32_t *active, Graph **graph) {
    CANN_CALL;
    TRY(stream ? handle_check(STREAMS, stream) : stream_resolve(&stream));
    if (active) *active = stream->capture != NULL;
    if (graph) *graph = stream->capture;
    return ACL_SUCCESS;
}

API Status aclmdlRICaptureEnd(Stream *stream, Graph **graph) {
    CANN_CALL;
    REQUIRE(graph);
    TRY(stream_resolve(&stream));
    if (!stream->capture) return fail(ACL_ERROR_RT_STREAM_NOT_CAPTURED, "the stream is not being captured");
    *graph = stream->capture;
    stream->capture = NULL;
    return ACL_SUCCESS;
}

API Status aclmdlRICaptureThreadExchangeMode(int32_t *mode) {
    CANN_CALL;
    static __thread int32_t current;
    REQUIRE(mode);
    int32_t before = current;
    current = *mode;
    *mode = before;
    return ACL_SUCCESS;
}

API Status aclmdlRIGetId(Graph *graph, uint32_t *id) {
    CANN_CALL;
    REQUIRE(id);
    TRY(handle_check(GRAPHS, graph));
    *id = graph->id;
    return ACL_SUCCESS;
}

API Status aclmdlRIExecuteAsync(Graph *graph, Stream *stream) {
    CANN_CALL;
    TRY(handle_check(GRAPHS, graph));
    TRY(stream_resolve(&stream));
    REQUIRE(graph->context == stream->context && !stream->capture);
    for (const Task *task = graph->tasks.head; task; task = task->next)
        TRY((task == graph->tasks.head ? submit : enqueue)(stream, *task));
    return ACL_SUCCESS;
}

static void destroy_if_in(void *handle, void *context) {
    Graph *graph = handle;
    if (graph->context != context) return;
    for (Stream *stream = graph->context->streams; stream; stream = stream->next)
        if (stream->capture == graph) stream->capture = NULL;
    for (Task *task = graph->tasks.head, *next; task; task = next) {
        next = task->next;
        task_free(task);
    }
    handle_free(GRAPHS, graph);
}

void destroy_context_graphs(Context *context) { handle_each(GRAPHS, destroy_if_in, context); }

API Status aclmdlRIDestroy(Graph *graph) {
    CANN_CALL;
    TRY(handle_check(GRAPHS, graph));
    destroy_if_in(graph, graph->context);
    return ACL_SUCCESS;
}
