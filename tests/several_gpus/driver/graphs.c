/* Graphs that are captured from one stream. A graph is also its own executable. */
#include <stdlib.h>

#include "driver.h"

struct CUuserObject_st {
    CUuserObject next;
    CUhostFn destroy;
    void *context;
};

struct CUgraph_st {
    Step *steps;
    CUuserObject objects;
};

void graph_add(CUgraph graph, Step step) { steps_append(&graph->steps, step); }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    stream_of(stream)->graph = calloc(1, sizeof(struct CUgraph_st));
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    *graph = stream_of(stream)->graph;
    stream_of(stream)->graph = NULL;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *,
                                CUgraph *graph, const CUgraphNode **, size_t *) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    *graph = stream_of(stream)->graph;
    *status = *graph ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    return cuStreamGetCaptureInfo(stream, status, NULL, &(CUgraph){NULL}, NULL, NULL);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *context, CUhostFn destroy,
                            unsigned references, unsigned flags) {
    REQUIRE(references == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, NOT_SUPPORTED);
    *object = malloc(sizeof **object);
    **object = (struct CUuserObject_st){.destroy = destroy, .context = context};
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
    REQUIRE(count == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE, NOT_SUPPORTED);
    object->next = graph->objects;
    graph->objects = object;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    LOCK_UNTIL_RETURN();
    REQUIRE(stream_of(stream), INVALID_CONTEXT);
    for (Step *step = ((CUgraph)graph)->steps; step; step = step->next)
        submit(stream_of(stream), *step);
    return CUDA_SUCCESS;
}

/* Unlike CUDA's, it needs the graph's launches to have finished. */
CUresult cuGraphDestroy(CUgraph graph) {
    for (CUuserObject object = graph->objects; object; object = object->next)
        object->destroy(object->context);
    *graph = (struct CUgraph_st){0};
    return CUDA_SUCCESS;
}
