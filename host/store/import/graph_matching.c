/* Finds the graph capture that a replay is of, where the trace does not say. The kernels' names tell if the
 * launches have them, as on ROCm, and otherwise their count and order must. A server captures the same model
 * for many batch sizes, so where several captures fit, a kernel gets what they all agree on. */
#include "store/import/graph_captures.h"

#include <xxhash.h>

/* A replay may have this share of kernels that no launch made, as ROCm runs copies and memsets as kernels. */
enum { UNLAUNCHED_PERCENT = 10 };

typedef struct named {
    gh_name name;
    uint32_t position;
} named;

typedef struct replay {
    named *kernels; /* sorted by name */
    size_t count;
    bool is_in_order; /* that of the capture */
} replay;

static int by_name(const void *left, const void *right)
{
    const named *a = left, *b = right;
    return a->name != b->name ? (a->name > b->name) - (a->name < b->name)
                              : (a->position > b->position) - (a->position < b->position);
}

/* Pairs the Nth launch of each name with the Nth kernel of that name. */
static bool pair_by_name(const gh_graph_capture *graph, const replay *of, named *launches, gh_chain *chains)
{
    size_t count = graph->launches.count, paired = 0;
    for (uint32_t i = 0; i < count; i++)
        launches[i] = (named){graph->launches.items[i].kernel, i};
    qsort(launches, count, sizeof *launches, by_name);
    for (const named *kernel = of->kernels; kernel < of->kernels + of->count; kernel++) {
        bool is_paired = paired < count && launches[paired].name == kernel->name;
        if (!is_paired && paired > 0 && launches[paired - 1].name == kernel->name)
            return false;
        chains[kernel->position] = is_paired ? graph->launches.items[launches[paired++].position].chain : 0;
    }
    return paired == count;
}

static bool pair_by_position(const gh_graph_capture *graph, const replay *of, gh_chain *chains)
{
    if (!of->is_in_order || graph->launches.count != of->count)
        return false;
    for (const named *kernel = of->kernels; kernel < of->kernels + of->count; kernel++) {
        const gh_captured_launch *launch = &graph->launches.items[kernel->position];
        if (launch->kernel && launch->kernel != kernel->name)
            return false;
        chains[kernel->position] = launch->chain;
    }
    return true;
}

/* The innermost sites that both chains have, with the shapes and lines that they share. */
static gh_chain common_chain(gh_graph_captures *captures, gh_chain first, gh_chain second)
{
    if (first == second)
        return first;
    gh_site sites[GH_MAX_CHAIN_DEPTH];
    size_t depth = 0;
    for (const gh_site *a = gh_chain_head(captures, first), *b = gh_chain_head(captures, second);
         a && b && a->kind == b->kind && a->name == b->name && depth < GH_MAX_CHAIN_DEPTH;
         a = gh_chain_head(captures, a->parent_id), b = gh_chain_head(captures, b->parent_id))
        sites[depth++] =
            (gh_site){.kind = a->kind,
                      .name = a->name,
                      .shapes = a->shapes == b->shapes ? a->shapes : 0,
                      .source = a->source == b->source ? a->source : 0,
                      .details = a->details == b->details && a->shapes == b->shapes ? a->details : 0,
                      .module = a->module == b->module ? a->module : 0,
                      .is_backward = a->is_backward};
    gh_chain chain = 0;
    while (depth--)
        chain = gh_chain_extend(captures, chain, sites[depth]);
    return chain;
}

static bool may_be_of(const gh_graph_capture *graph, int64_t process, int64_t launch_ns, size_t kernel_count)
{
    size_t count = graph->launches.count;
    return (graph->process == GH_NULL ? graph->end_ns != INT64_MAX
                                      : graph->process == process && graph->end_ns <= launch_ns) &&
           count <= kernel_count && 100 * (kernel_count - count) <= UNLAUNCHED_PERCENT * kernel_count;
}

static gh_chain *match(gh_graph_captures *captures, int64_t process, int64_t launch_ns, replay *of)
{
    gh_chain *agreed = calloc(of->count, sizeof *agreed), *chains = calloc(of->count, sizeof *chains);
    named *launches = calloc(of->count, sizeof *launches);
    captures->out_of_memory |= !agreed || !chains || !launches;
    bool is_found = false;
    qsort(of->kernels, of->count, sizeof *of->kernels, by_name);
    for (size_t i = 0; agreed && chains && launches && i < captures->all.count; i++) {
        const gh_graph_capture *graph = &captures->all.items[i];
        if (!may_be_of(graph, process, launch_ns, of->count) ||
            !(graph->lacks_names ? pair_by_position(graph, of, chains)
                                 : pair_by_name(graph, of, launches, chains)))
            continue;
        for (size_t kernel = 0; kernel < of->count; kernel++)
            agreed[kernel] =
                is_found ? common_chain(captures, agreed[kernel], chains[kernel]) : chains[kernel];
        is_found = true;
    }
    free(chains);
    free(launches);
    if (is_found)
        return agreed;
    free(agreed);
    return NULL;
}

/* A graph is replayed many times, so each answer is kept. */
static const gh_chain *remembered_match(gh_graph_captures *captures, int64_t process, int64_t launch_ns,
                                        replay *of)
{
    uint64_t key[] = {(uint64_t)process, XXH3_64bits(of->kernels, of->count * sizeof *of->kernels), of->count,
                      of->is_in_order, 0};
    for (size_t i = 0; i < captures->all.count; i++)
        key[4] += may_be_of(&captures->all.items[i], process, launch_ns, of->count);
    if (key[4] == 0)
        return NULL;
    uint32_t id = GH_LIST_GROW(captures->matches) ? gh_intern(&captures->replays, key, sizeof key) : 0;
    captures->out_of_memory |= !id;
    if (id > captures->matches.count)
        captures->matches.items[captures->matches.count++] = match(captures, process, launch_ns, of);
    return id ? captures->matches.items[id - 1] : NULL;
}

const gh_chain *gh_graph_captures_match(gh_graph_captures *captures, int64_t process, int64_t launch_ns,
                                        const gh_device_event *events, size_t count)
{
    replay of = {.kernels = captures->all.count ? calloc(count, sizeof(named)) : NULL, .is_in_order = true};
    captures->out_of_memory |= captures->all.count && !of.kernels;
    for (size_t i = 0; of.kernels && i < count; i++) {
        of.is_in_order &= events[i].graph_node != GH_NULL || events[i].stream == events[0].stream;
        of.kernels[of.count] = (named){events[i].name, (uint32_t)of.count};
        of.count += events[i].is_kernel;
    }
    const gh_chain *chains = of.count ? remembered_match(captures, process, launch_ns, &of) : NULL;
    free(of.kernels);
    return chains;
}
