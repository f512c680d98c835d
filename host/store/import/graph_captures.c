#include "store/import/graph_captures.h"

#include "base/status.h"

#include <stdio.h>

enum { MAX_CAPTURES = 1 << 14, MAX_LAUNCHES = 1 << 20 };

gh_status gh_graph_captures_create(gh_graph_captures **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a trace's graphs");
}

static void forget_replays(gh_graph_captures *captures)
{
    for (size_t i = 0; i < captures->matches.count; i++)
        free(captures->matches.items[i]);
    captures->matches.count = captures->node_chains.count = 0;
    gh_intern_clear(&captures->replays);
    gh_intern_clear(&captures->nodes);
}

void gh_graph_captures_destroy(gh_graph_captures *captures)
{
    if (!captures)
        return;
    forget_replays(captures);
    for (size_t i = 0; i < captures->all.count; i++)
        free(captures->all.items[i].launches.items);
    free(captures->all.items);
    free(captures->node_chains.items);
    free((void *)captures->matches.items);
    gh_intern_clear(&captures->chains);
    free(captures);
}

int64_t gh_graph_captures_count(const gh_graph_captures *captures)
{
    return (int64_t)(captures->all.count - captures->open_count);
}

void gh_graph_captures_begin_trace(gh_graph_captures *captures)
{
    forget_replays(captures);
    for (size_t i = 0; i < captures->all.count; i++)
        captures->all.items[i].process = GH_NULL;
}

const gh_site *gh_chain_head(const gh_graph_captures *captures, gh_chain chain)
{
    return (const void *)gh_intern_key(&captures->chains, chain);
}

gh_chain gh_chain_extend(gh_graph_captures *captures, gh_chain outer, gh_site site)
{
    site.parent_id = outer;
    gh_chain chain = gh_intern(&captures->chains, &site, sizeof site);
    captures->out_of_memory |= !chain;
    return chain;
}

static const gh_site *site_at(const gh_span_writer *writer, int64_t id)
{
    return id == GH_NULL ? NULL : (const void *)gh_intern_key(&writer->sites, (uint32_t)id);
}

static bool is_within(const gh_span_writer *writer, int64_t id, const gh_site *outer)
{
    const gh_site *site = site_at(writer, id);
    while (site && site != outer)
        site = site_at(writer, site->parent_id);
    return site != NULL;
}

/* What is around a site, and is not around the other one. A range gets another name, so that the figures of
 * its own stay those of the launches inside it. */
static gh_chain chain_of(gh_graph_captures *captures, const gh_span_writer *writer, int64_t site_id,
                         int64_t other_id)
{
    gh_site sites[GH_MAX_CHAIN_DEPTH];
    size_t depth = 0;
    for (const gh_site *site = site_at(writer, site_id);
         site && depth < GH_MAX_CHAIN_DEPTH && !is_within(writer, other_id, site);
         site = site_at(writer, site->parent_id))
        if (site->kind == GH_SITE_RANGE || site->kind == GH_SITE_OP)
            sites[depth++] = *site;
    gh_chain chain = 0;
    while (depth--) {
        if (sites[depth].kind == GH_SITE_RANGE) {
            char name[1024];
            snprintf(name, sizeof name, "%.1000s (captured)", gh_name_text(sites[depth].name));
            sites[depth].name = gh_name_intern(name);
        }
        chain = gh_chain_extend(captures, chain, sites[depth]);
    }
    return chain;
}

int64_t gh_chain_graft(const gh_graph_captures *captures, gh_span_writer *writer, gh_chain chain,
                       int64_t replay_site_id)
{
    const gh_site *sites[GH_MAX_CHAIN_DEPTH], *replay = site_at(writer, replay_site_id);
    size_t depth = 0;
    for (const gh_site *site = gh_chain_head(captures, chain); site && depth < GH_MAX_CHAIN_DEPTH;
         site = gh_chain_head(captures, site->parent_id))
        sites[depth++] = site;
    int64_t site_id = depth && replay && replay->kind == GH_SITE_INTERVAL ? GH_NULL : replay_site_id;
    while (depth--)
        site_id = gh_site_find(writer, site_id, *sites[depth]);
    return site_id;
}

static gh_graph_capture *open_capture(gh_graph_captures *captures, int64_t process)
{
    for (size_t i = captures->all.count; captures->open_count > 0 && i-- > 0;)
        if (captures->all.items[i].process == process)
            return captures->all.items[i].end_ns == INT64_MAX ? &captures->all.items[i] : NULL;
    return NULL;
}

/* Any thread's launches count, since PyTorch captures its backward pass on another. */
bool gh_graph_captures_note_call(gh_graph_captures *captures, const gh_span_writer *writer,
                                 const gh_host_event *call, int64_t process, int64_t site_id)
{
    const char *name = gh_name_text(call->name);
    gh_graph_capture *graph = open_capture(captures, process);
    if (!graph) {
        if (strstr(name, "StreamBeginCapture") && captures->all.count < MAX_CAPTURES) {
            captures->out_of_memory |=
                !GH_LIST_APPEND(captures->all, ((gh_graph_capture){process, INT64_MAX, .site_id = site_id}));
            captures->open_count += !captures->out_of_memory;
        }
    } else if (strstr(name, "StreamEndCapture")) {
        graph->end_ns = call->start_ns;
        captures->open_count--;
    } else if (gh_is_kernel_launch(name) && graph->launches.count < MAX_LAUNCHES) {
        gh_captured_launch launch = {chain_of(captures, writer, site_id, graph->site_id), call->kernel};
        captures->out_of_memory |= !GH_LIST_APPEND(graph->launches, launch);
        graph->lacks_names |= !call->kernel;
    }
    return graph != NULL;
}

static gh_chain *node_slot(gh_graph_captures *captures, int64_t process, int64_t node)
{
    uint32_t id = gh_intern(&captures->nodes, (int64_t[]){process, node}, 2 * sizeof(int64_t));
    bool is_known = id && (id <= captures->node_chains.count || GH_LIST_APPEND(captures->node_chains, 0));
    captures->out_of_memory |= !is_known;
    return is_known ? &captures->node_chains.items[id - 1] : NULL;
}

/* A node that the program adds by hand has no capture, so nothing says which ranges are the graph's own. */
void gh_graph_captures_note_node(gh_graph_captures *captures, const gh_span_writer *writer, int64_t process,
                                 int64_t node, int64_t site_id)
{
    const gh_graph_capture *graph = open_capture(captures, process);
    gh_chain *slot = graph ? node_slot(captures, process, node) : NULL;
    if (slot)
        *slot = chain_of(captures, writer, site_id, graph->site_id);
}

gh_chain gh_graph_captures_node(gh_graph_captures *captures, int64_t process, int64_t node)
{
    const gh_chain *slot =
        captures->node_chains.count && node != GH_NULL ? node_slot(captures, process, node) : NULL;
    return slot ? *slot : 0;
}
