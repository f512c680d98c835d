/* What a graph keeps of its capture (bindings/graph.h). */
#pragma once
#include "base/intern.h"
#include "tensor/function.h"
#include "tensor/op_span.h"
#include "tensor/tensor.h"
#include "trace/recorder.h"

/* A launch that the host replays. */
typedef struct gh_graph_launch {
    gh_launch launch;
    gh_name kernel_name;
    int32_t call; /* if not 0, the launch has only its origin, and this counts the graph's calls from 1 */
} gh_graph_launch;

/* Storage from outside the capture, which the graph keeps alive. */
typedef struct gh_graph_operand {
    gh_storage *storage;
    bool is_written;
} gh_graph_operand;

/* A call of a user's kernel. It keeps its own operands alive, so that an update can let go of them. */
typedef struct gh_graph_call {
    gh_bound_call bound; /* with its own copy of the arguments and the tensors */
    gh_graph_operand *operands;
    int32_t operand_count;
    gh_backend_node *node; /* not on the host */
    size_t step;           /* its position in the outline, counted from 1; 0 if it has none */
} gh_graph_call;

struct gh_graph {
    gh_listener listener;
    gh_device *device;
    gh_pool *pool;
    bool is_ready, is_out_of_memory;

    GH_LIST(gh_name) outer_ranges; /* those that were open when the capture began */
    GH_LIST(gh_event) outline;     /* the capture's ranges, marks, operators and nodes, in order */
    gh_op_series ops;

    GH_LIST(gh_graph_launch) launches; /* on the host: one for each node */
    gh_backend_graph *handle;          /* elsewhere */
    int32_t node_count;
    GH_LIST(gh_graph_call) calls;

    GH_LIST(gh_graph_operand) operands;
    gh_intern_table operand_numbers;

    int64_t peak_before_bytes; /* the device's, put aside during the capture */
    int64_t transient_bytes;   /* by how much a replay's peak lies above what is live between replays */
};

/* These three are for the dispatcher, while a graph is being captured. */
void gh_graph_add_operand(gh_graph *graph, gh_storage *storage, bool is_written);
gh_status gh_graph_add_work(gh_graph *graph, const gh_work *work);
gh_status gh_graph_add_call(gh_graph *graph, const gh_call *call, const gh_bound_call *bound,
                            const gh_work *work, gh_name source, int32_t *number);

/* Puts the nodes made since the last call into the outline. If that is just one, it gets the cost, if any. */
void gh_graph_note_nodes(gh_graph *graph, const gh_cost *cost);
void gh_graph_release_calls(gh_graph *graph);
