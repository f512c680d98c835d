/* The CUPTI collector: it hands the recorder what the GPUs did, and which API calls caused it.
 *
 * It attaches once and never detaches, since cuptiFinalize is not safe with other threads or with graphs. An
 * attached CUPTI can slow launches even between traces, so nothing attaches it before it is needed. One
 * thread at a time may attach, start and stop. */
#pragma once
#include "base/event.h"

/* Needs an initialised driver for this CUDA version. After a failure, later calls repeat its message. */
gh_status gh_collector_attach(int driver_version);

/* What an injected library wants to know of a program's calls. Both run inside those calls. */
typedef struct gh_call_watcher {
    /* At entry and at a successful exit; between traces, only for the calls that start the profiler or
     * begin or end a graph's capture. The name lacks its "cu" or "cuda". */
    void (*on_call)(const char *name, bool is_entry, uint32_t correlation);
    /* For a graph node that this thread has just made: gh_activity's node_ranges, or 0. */
    gh_name (*ranges_of_node)(void);
} gh_call_watcher;

/* Attaches from within the driver's call of InitializeInjection, in place of gh_collector_attach. */
gh_status gh_collector_attach_injected(int driver_version, gh_call_watcher watcher);

/* Whether attaching failed because the process was started under another profiler. */
bool gh_collector_is_left_to_tool(void);

/* These nest, once for each GPU. Stop with the GPUs idle and before the recorder's capture ends: it delivers
 * every record that CUPTI still has. */
gh_status gh_collector_start(void);
void gh_collector_stop(void);

/* From now on `follow` is called after each kernel's activity has been recorded, and before any other is.
 * Call it while the collector is stopped. */
void gh_collector_follow_kernels(void (*follow)(const gh_activity *kernel));

/* Between a start and its stop, with the GPUs in any state. A pause ends the callbacks at once and the making
 * of records a little later, while the records of earlier work still come. */
void gh_collector_pause(bool is_paused);

/* While on, the graph nodes that this thread creates are numbered from 0, and activities of their replays
 * carry those numbers. The count is 0 while off. */
void gh_collector_number_nodes(bool is_on);
int32_t gh_collector_node_count(void);

/* Says how many activities the graph that this thread launches next should give, or GH_UNKNOWN. */
void gh_collector_expect_graph(int32_t activities);
