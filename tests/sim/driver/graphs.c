/* Graphs of allocation and free nodes. Their memory is taken at each launch, from a pool that all graphs share. */
#include "state.h"
#include <stdlib.h>

typedef struct { Address address; size_t bytes; int device; Graph *child; } Node;
struct Graph { Node *nodes; size_t count; };
/* CUDA_MEM_ALLOC_NODE_PARAMS. */
typedef struct { Properties properties; char reserved[72]; void *accesses; size_t access_count, bytes; Address address; } Allocation;

static Pool pools[SIM_DEVICES] = {{.device = 0}, {.device = 1}};

Graph *new_graph(void) { return calloc(1, sizeof(Graph)); }

void add_memory_node(Graph *graph, Address address, size_t bytes, int device) {
    graph->nodes = realloc(graph->nodes, (graph->count + 1) * sizeof(Node));
    graph->nodes[graph->count++] = (Node){address, bytes, device, NULL};
}

int cuGraphCreate(Handle *out, unsigned flags) { *out = (Handle)new_graph(); return flags ? INVALID_VALUE : OK; }

void sim_move_child_graph(Handle parent, Handle child) {
    Graph *graph = (Graph *)parent;
    add_memory_node(graph, 0, 0, 0);
    graph->nodes[graph->count - 1].child = (Graph *)child;
}

int cuGraphChildGraphNodeGetGraph(const Node *node, Graph **out) { *out = node->child; return OK; }

int cuGraphGetNodes(const Graph *graph, const Node **nodes, size_t *count) {
    if (!nodes || *count > graph->count) *count = graph->count;
    for (size_t i = 0; nodes && i < *count; i++) nodes[i] = &graph->nodes[i];
    return OK;
}

int cuGraphNodeGetType(const Node *node, int *type) {
    enum { CHILD_GRAPH = 4, ALLOCATES = 10, FREES = 11 };
    *type = node->child ? CHILD_GRAPH : node->bytes ? ALLOCATES : FREES;
    return OK;
}

int cuGraphMemAllocNodeGetParams(const Node *node, Allocation *out) {
    *out = (Allocation){{.type = 1, .location = ON_DEVICE, .id = node->device}, .bytes = node->bytes, .address = node->address};
    return OK;
}

int cuGraphMemFreeNodeGetParams(const Node *node, Address *out) { *out = node->address; return OK; }

int cuGraphInstantiateWithFlags(Handle *out, Handle graph, uint64_t flags) {
    (void)flags;
    Graph *executable = new_graph();
    *executable = *(Graph *)graph;
    *out = (Handle)executable;
    return OK;
}

int cuGraphExecDestroy(Handle executable) { free((void *)executable); return OK; }

/* As with the flag for it, a launch frees what the last one left. */
static int run(const Graph *graph) {
    int status = OK;
    for (size_t i = 0; i < graph->count && !status; i++) {
        Node node = graph->nodes[i];
        if (node.child) status = run(node.child);
        else release_locked(node.address, LINEAR);
        if (node.bytes) status = node.device < 0 ? INVALID_VALUE : new_pool_block(&node.address, node.bytes, &pools[node.device]);
    }
    return status;
}

int cuGraphLaunch(Handle executable, Handle stream) {
    LOCKED;
    (void)stream;
    return run((Graph *)executable);
}

int cuDeviceGraphMemTrim(int device) { LOCKED; trim_pool(&pools[device], 0); return OK; }

int cuDeviceGetGraphMemAttribute(int device, int attribute, uint64_t *value) {
    LOCKED;
    if (ruins_capture()) return CAPTURE_UNSUPPORTED;
    if (attribute != GRAPHS_RESERVED) return INVALID_VALUE;
    *value = pools[device].reserved_bytes;
    return OK;
}
