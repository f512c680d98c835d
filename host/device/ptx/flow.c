/* Orders a function's instructions so that running the lowest first brings a divided warp together as soon as
 * it can be: each comes after all that lead to it, and a loop's exits come after the whole loop. */
#include "device/ptx/decoder.h"

/* An instruction. Nodes are numbered from the function's first, and -1 is none. */
typedef struct node {
    int32_t order;     /* in reverse postorder, from 1; 0 if it cannot be reached */
    int32_t next_edge; /* during the search */
    int32_t first_incoming;
    int32_t loop;      /* the head of the innermost loop around it, not counting its own */
    int32_t outermost; /* the same for the loops found so far, as a disjoint set */
    int32_t size;      /* of the loop that it heads, or 1 */
    int32_t next_free; /* position in that loop */
} node;

typedef struct edge {
    int32_t from, next_incoming;
} edge;

typedef struct graph {
    ptx_instruction *code;
    int32_t first, count, edge_count, reached_count;
    node *nodes;
    edge *edges;
    int32_t *stack, *by_order;
} graph;

static bool falls_through(const ptx_instruction *i)
{
    return i->guard != SLOT_TRUE || (i->role != ROLE_BRANCH && i->role != ROLE_END);
}

/* Targets come first, so that what follows a branch in the text runs before them. */
static int32_t successor(const graph *g, int32_t from, int32_t index)
{
    const ptx_instruction *i = &g->code[from];
    int32_t targets = i->role == ROLE_BRANCH ? (int32_t)group_size(i, i->group_count - 1) : 0;
    if (index < targets)
        return (int32_t)group_at(i, i->group_count - 1)[index].displacement - g->first;
    return index == targets && falls_through(i) ? from + 1 : -1;
}

static void search(graph *g)
{
    int32_t depth = 1, next_order = g->count;
    g->stack[0] = 0;
    g->nodes[0].order = -1;
    while (depth > 0) {
        int32_t from = g->stack[depth - 1], to = successor(g, from, g->nodes[from].next_edge++);
        if (to < 0) {
            g->nodes[from].order = next_order;
            g->by_order[--next_order] = from;
            depth--;
            continue;
        }
        g->edges[g->edge_count] = (edge){from, g->nodes[to].first_incoming};
        g->nodes[to].first_incoming = g->edge_count++;
        if (g->nodes[to].order == 0) {
            g->nodes[to].order = -1;
            g->stack[depth++] = to;
        }
    }
    g->reached_count = g->count - next_order;
}

static int32_t outermost(node *nodes, int32_t at)
{
    while (nodes[at].outermost != at)
        at = nodes[at].outermost = nodes[nodes[at].outermost].outermost;
    return at;
}

/* Walks backwards from the branches that return to `head`. Inner loops have been found already. */
static void find_loop(graph *g, int32_t head)
{
    node *nodes = g->nodes;
    int32_t depth = 1;
    g->stack[0] = head;
    while (depth > 0)
        for (int32_t e = nodes[g->stack[--depth]].first_incoming; e >= 0; e = g->edges[e].next_incoming) {
            int32_t member = outermost(nodes, g->edges[e].from);
            if (nodes[member].order > nodes[head].order) {
                nodes[member].loop = nodes[member].outermost = head;
                nodes[head].size += nodes[member].size;
                g->stack[depth++] = member;
            }
        }
}

static void rank(graph *g)
{
    for (int32_t at = 0; at < g->count; at++)
        g->nodes[at] = (node){.first_incoming = -1, .loop = -1, .outermost = at, .size = 1};
    search(g);
    int32_t first_reached = g->count - g->reached_count, next_free = 0;
    for (int32_t at = g->count; at-- > first_reached;)
        find_loop(g, g->by_order[at]);
    for (int32_t at = first_reached; at < g->count; at++) {
        node *n = &g->nodes[g->by_order[at]];
        int32_t *free_in_loop = n->loop < 0 ? &next_free : &g->nodes[n->loop].next_free,
                position = *free_in_loop;
        *free_in_loop += n->size;
        n->next_free = position + 1;
        g->code[g->by_order[at]].rank = 2 * (uint32_t)position;
        g->code[g->by_order[at]].loop_end = 2 * (uint32_t)(position + n->size) - 1;
    }
}

static void rank_function(ptx_decoder *d)
{
    size_t count = d->function.end - d->function.first;
    graph g = {.code = d->kernel->code.items + d->function.first,
               .first = (int32_t)d->function.first,
               .count = (int32_t)count,
               .nodes = calloc(count, sizeof(node)),
               .edges = calloc(count + d->label_uses.count, sizeof(edge)),
               .stack = calloc(count, sizeof(int32_t)),
               .by_order = calloc(count, sizeof(int32_t))};
    bool has_memory = g.nodes && g.edges && g.stack && g.by_order;
    if (has_memory)
        rank(&g);
    free(g.nodes);
    free(g.edges);
    free(g.stack);
    free(g.by_order);
    if (!has_memory)
        gh_ptx_lack_memory(&d->r);
}

/* Whether it ends a turn of a loop by running on into the loop's head. What cannot be reached has rank 0. */
static bool falls_back(const ptx_instruction *i)
{
    return falls_through(i) && i[1].rank < i->rank;
}

static ptx_instruction branch_after(ptx_decoder *d, const ptx_instruction *i, uint32_t target)
{
    ptx_operand *label = gh_ptx_allocate(&d->r, sizeof *label);
    *label = (ptx_operand){.offset = SLOT_TRUE, .displacement = target};
    return (ptx_instruction){.run = gh_ptx_find_opcode("bra")->run,
                             .operands = label,
                             .guard = SLOT_TRUE,
                             .line = i->line,
                             .target = target,
                             .group_start = {0, 1},
                             .group_count = 1,
                             .role = ROLE_BRANCH};
}

static void move_targets(ptx_instruction *branch, const uint32_t *places, uint32_t first)
{
    ptx_operand *labels = branch->operands + branch->group_start[branch->group_count - 1];
    for (unsigned at = 0; at < group_size(branch, branch->group_count - 1); at++)
        labels[at].displacement = places[labels[at].displacement - first];
    branch->target = (uint32_t)labels->displacement;
}

/* Only a branch ends a turn of a loop, where lanes wait for each other and other warps get to run. So one is
 * put in wherever a loop has none. Returns whether any was. */
static bool close_loops(ptx_decoder *d)
{
    uint32_t first = d->function.first, count = d->function.end - first, added = 0;
    for (uint32_t at = 0; at < count; at++)
        added += falls_back(&d->kernel->code.items[first + at]);
    if (added == 0)
        return false;
    for (uint32_t at = 0; at < added; at++)
        gh_ptx_append_instruction(d, (ptx_instruction){0});
    ptx_instruction *code = d->kernel->code.items;
    uint32_t *places = gh_ptx_allocate(&d->r, (count + 1) * sizeof *places);
    places[0] = first;
    for (uint32_t at = 0; at < count; at++)
        places[at + 1] = places[at] + 1 + falls_back(&code[first + at]);
    for (uint32_t at = count; at-- > 0;) {
        ptx_instruction *i = &code[places[at]];
        *i = code[first + at];
        if (i->role == ROLE_BRANCH)
            move_targets(i, places, first);
        if (places[at + 1] > places[at] + 1)
            i[1] = branch_after(d, i, places[at + 1]);
    }
    d->function.end += added;
    return true;
}

void gh_ptx_rank_instructions(ptx_decoder *d)
{
    rank_function(d);
    if (close_loops(d))
        rank_function(d);
}
