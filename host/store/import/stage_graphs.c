/* Gives a replayed graph's kernels the ranges and operators of its capture. Traces do not say which capture a
 * replay is of, so the count of kernels has to. */
#include "store/import/stage.h"

#include <stdio.h>

enum { MAX_CAPTURES = 4096, MAX_LAUNCHES = 1 << 20, MAX_GRAFT_DEPTH = 256 };

static gh_graph_capture *open_capture(gh_importer *in, int64_t process)
{
    for (size_t i = in->graphs.count; i-- > 0;)
        if (in->graphs.items[i].process == process)
            return in->graphs.items[i].end_ns == GH_NULL ? &in->graphs.items[i] : NULL;
    return NULL;
}

/* Any thread's launches count, since PyTorch captures its backward pass on another. */
void gh_importer_note_call(gh_importer *in, const gh_launcher *call)
{
    const char *name = gh_name_text(call->name);
    gh_graph_capture *graph = open_capture(in, call->process);
    if (!graph) {
        gh_graph_capture begun = {
            .process = call->process, .end_ns = GH_NULL, .site_id = call->owner.site_id};
        if (strstr(name, "StreamBeginCapture") && in->graphs.count < MAX_CAPTURES)
            in->writer.out_of_memory |= !GH_LIST_APPEND(in->graphs, begun);
    } else if (strstr(name, "StreamEndCapture")) {
        graph->end_ns = call->start_ns;
    } else if (strstr(name, "Launch") && strstr(name, "Kernel") && graph->launch_sites.count < MAX_LAUNCHES) {
        in->writer.out_of_memory |= !GH_LIST_APPEND(graph->launch_sites, call->owner.site_id);
    }
}

const gh_graph_capture *gh_importer_replayed(const gh_importer *in, const gh_launcher *call,
                                             size_t kernel_count)
{
    const gh_graph_capture *found = NULL;
    if (!in->graphs.count || !kernel_count || !strstr(gh_name_text(call->name), "GraphLaunch"))
        return NULL;
    for (size_t i = 0; i < in->graphs.count; i++) {
        const gh_graph_capture *graph = &in->graphs.items[i];
        if (graph->process != call->process || graph->end_ns == GH_NULL || graph->end_ns > call->start_ns ||
            graph->launch_sites.count != kernel_count)
            continue;
        if (found &&
            memcmp(found->launch_sites.items, graph->launch_sites.items, kernel_count * sizeof(int64_t)) != 0)
            return NULL;
        found = graph;
    }
    return found;
}

static const gh_site *site_at(const gh_importer *in, int64_t id)
{
    return id == GH_NULL ? NULL : (const void *)gh_intern_key(&in->writer.sites, (uint32_t)id);
}

static bool is_within(const gh_importer *in, int64_t id, const gh_site *outer)
{
    const gh_site *site = site_at(in, id);
    while (site && site != outer)
        site = site_at(in, site->parent_id);
    return site != NULL;
}

/* A range gets another name, so that the figures of its own stay those of the launches inside it. */
int64_t gh_importer_graft(gh_importer *in, const gh_graph_capture *graph, size_t kernel,
                          int64_t replay_site_id)
{
    gh_site chain[MAX_GRAFT_DEPTH];
    size_t depth = 0;
    for (const gh_site *site = site_at(in, graph->launch_sites.items[kernel]);
         site && depth < MAX_GRAFT_DEPTH && !is_within(in, graph->site_id, site);
         site = site_at(in, site->parent_id))
        if (site->kind != GH_SITE_INTERVAL)
            chain[depth++] = *site;
    const gh_site *replay = site_at(in, replay_site_id);
    int64_t site_id = depth && replay && replay->kind == GH_SITE_INTERVAL ? GH_NULL : replay_site_id;
    while (depth--) {
        if (chain[depth].kind == GH_SITE_RANGE) {
            char name[1024];
            snprintf(name, sizeof name, "%.1000s (captured)", gh_name_text(chain[depth].name));
            chain[depth].name = gh_name_intern(name);
        }
        site_id = gh_site_find(&in->writer, site_id, chain[depth]);
    }
    return site_id;
}
