/* Graphs: work that is captured once, without running, and then replayed as a whole. */
#pragma once
#include "bindings/device.h"

typedef struct gh_graph gh_graph;

/* Waits for the device and starts capturing the calling thread's work on it. The caller owns *out, and must
 * call gh_graph_end. With `attributes`, traces of replays name each kernel's operator, range and line; on a
 * GPU that attaches CUPTI now. */
gh_status gh_graph_begin(gh_device *device, bool attributes, gh_graph **out);
/* Ends the capture, whatever the result. The graph can be replayed only if `keeps` and this succeeds. */
gh_status gh_graph_end(gh_graph *graph, bool keeps);

/* Queues the captured work on the current stream. `source` is the script line that asks. */
gh_status gh_graph_replay(gh_graph *graph, gh_name source);

/* The memory that the graph keeps for the tensors made in its capture. */
int64_t gh_graph_pool_bytes(const gh_graph *graph);

/* Never calls a driver, and accepts NULL, so it can serve as a finalizer. */
void gh_graph_release(gh_graph *graph);
