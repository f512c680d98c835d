#include "device/ptx/doubts.h"
#include "device/ptx/opcodes.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_CAUSES = UINT16_MAX, MAX_SUM_REGISTERS = 4 };
#define FIRST_OF_EACH_QUAD 0x11111111U

uint32_t gh_ptx_known_cause(const ptx_block *block, const ptx_instruction *i)
{
    for (size_t at = block->causes.count; at > 0; at--)
        if (block->causes.items[at - 1].instruction == i || at == MAX_CAUSES)
            return (uint32_t)at;
    return 0;
}

uint32_t gh_ptx_cause(ptx_warp *warp, const ptx_instruction *i, const char *format, ...)
{
    ptx_block *block = warp->block;
    ptx_cause cause = {i, ""};
    va_list values;
    va_start(values, format);
    vsnprintf(cause.text, sizeof cause.text, format, values);
    va_end(values);
    KEEP(block->worker, block->causes, cause);
    warp->limit = 0; /* so that the warp goes on in the loop that follows doubts */
    return (uint32_t)block->causes.count;
}

void gh_ptx_forget_doubts(ptx_block *block)
{
    free(block->shared_causes);
    block->shared_causes = NULL;
    block->causes.count = 0;
}

static ptx_doubt joined(ptx_doubt a, ptx_doubt b)
{
    return (ptx_doubt){a.lanes | b.lanes, a.lanes ? a.cause : b.cause};
}

static ptx_doubt within(ptx_doubt doubt, uint32_t lanes)
{
    return (ptx_doubt){doubt.lanes & lanes, doubt.cause};
}

static ptx_doubt doubt_at(const ptx_warp *warp, uint32_t slot)
{
    return warp->frame->doubts && slot >= FIRST_SLOT ? warp->frame->doubts[slot / 4] : (ptx_doubt){0};
}

static ptx_doubt doubt_of(const ptx_warp *warp, const ptx_operand *o)
{
    return o->bank == BANK_REGISTERS ? doubt_at(warp, o->offset) : (ptx_doubt){0};
}

static void set_doubt(ptx_warp *warp, const ptx_operand *result, uint32_t mask, ptx_doubt doubt)
{
    ptx_frame *frame = warp->frame;
    if (!frame->doubts && doubt.lanes)
        frame->doubts = gh_ptx_require_memory(warp->block->worker,
                                              calloc(frame->function->register_bytes / 4, sizeof(ptx_doubt)));
    if (frame->doubts)
        frame->doubts[result->offset / 4] = joined(doubt, within(frame->doubts[result->offset / 4], ~mask));
}

void gh_ptx_doubt(ptx_warp *warp, const ptx_operand *result, ptx_doubt doubt)
{
    set_doubt(warp, result, 0, doubt);
}

static void use(ptx_warp *warp, const ptx_instruction *i, ptx_doubt doubt)
{
    if (!doubt.lanes || warp->block->suspicion[0])
        return;
    const ptx_cause *cause = &warp->block->causes.items[doubt.cause - 1];
    gh_ptx_suspect(warp, cause->instruction, "%s, and %s uses such a value at %s", cause->text,
                   gh_ptx_lane_text(warp, __builtin_ctz(doubt.lanes)).text,
                   gh_ptx_line_text(warp->kernel, i).text);
}

/* Whether it does nothing but set registers. */
static bool only_computes(const ptx_instruction *i)
{
    return i->group_count > 0 && i->operands->is_written && i->role != ROLE_ATOMIC && i->role != ROLE_CALL &&
           !HAS(i, red);
}

/* The rank at which the two arms of a branch meet, or 0 if they loop or do more than compute. */
static uint32_t end_of_choice(const ptx_warp *warp, const ptx_instruction *branch)
{
    const ptx_instruction *code = warp->kernel->code.items;
    const ptx_function *function = warp->frame->function;
    uint32_t end = branch->rank + 1;
    for (uint32_t seen = 0; seen < end;) {
        seen = end;
        gh_ptx_check_stop(warp->block->worker);
        for (const ptx_instruction *i = code + function->first; i < code + function->end; i++) {
            if (i->rank < branch->rank || i->rank >= end || (i->rank == 0 && i != branch))
                continue;
            bool is_branch = i->role == ROLE_BRANCH && i->group_count == 1;
            if (is_branch ? code[i->target].rank <= i->rank : !only_computes(i))
                return 0;
            if (is_branch && code[i->target].rank > end)
                end = code[i->target].rank;
            if ((!is_branch || i->guard != SLOT_TRUE) && i[1].rank > end)
                end = i[1].rank;
        }
    }
    return end;
}

/* A branch that only chooses between values makes all those values undefined. */
static void follow_branch(ptx_warp *warp, const ptx_instruction *branch, ptx_doubt doubt)
{
    uint32_t end = doubt.lanes ? end_of_choice(warp, branch) : 0;
    if (!end) {
        use(warp, branch, doubt);
        return;
    }
    const ptx_instruction *code = warp->kernel->code.items;
    for (const ptx_instruction *i = code + warp->frame->function->first;
         i < code + warp->frame->function->end; i++)
        for (const ptx_operand *o = i->operands;
             i->rank > branch->rank && i->rank < end && o < i->operands + operand_count(i); o++)
            if (o->is_written)
                gh_ptx_doubt(warp, o, doubt);
    warp->choice_end = warp->choice.lanes && warp->choice_end > end ? warp->choice_end : end;
    warp->choice = joined(warp->choice, doubt);
}

static ptx_doubt doubt_of_group(const ptx_warp *warp, const ptx_instruction *i, unsigned group,
                                unsigned first, unsigned step)
{
    ptx_doubt doubt = {0};
    for (unsigned at = first; at < group_size(i, group); at += step)
        doubt = joined(doubt, doubt_of(warp, group_at(i, group) + at));
    return doubt;
}

/* An mma's row depends on one row of A, which four lanes hold, and its column on one column of B. */
static void follow_product(ptx_warp *warp, const ptx_instruction *i, ptx_doubt always)
{
    ptx_doubt right = doubt_of_group(warp, i, 2, 0, 1), columns = {0, right.cause},
              results[MAX_SUM_REGISTERS];
    EACH_LANE(lane, right.lanes)
        columns.lanes |= FIRST_OF_EACH_QUAD << lane / 8;
    unsigned halves = i->m / 8, count = group_size(i, 0);
    for (unsigned at = 0; at < count; at++) {
        ptx_doubt rows = doubt_of_group(warp, i, 1, at * halves / count, halves);
        rows.lanes =
            ((rows.lanes | rows.lanes >> 1 | rows.lanes >> 2 | rows.lanes >> 3) & FIRST_OF_EACH_QUAD) * 15;
        results[at] = joined(joined(always, doubt_of(warp, group_at(i, 3) + at)), joined(rows, columns));
    }
    for (unsigned at = 0; at < count; at++)
        set_doubt(warp, i->operands + at, ALL_LANES, results[at]);
}

static ptx_doubt doubt_of_sources(const ptx_warp *warp, const ptx_instruction *i, bool of_addresses)
{
    ptx_doubt doubt = {0};
    for (const ptx_operand *o = i->operands; o < i->operands + operand_count(i); o++)
        if (!o->is_written && o->is_address == of_addresses)
            doubt = joined(doubt, doubt_of(warp, o));
    return doubt;
}

static ptx_doubt doubt_of_result(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    ptx_doubt doubt = within(doubt_of_sources(warp, i, false), mask);
    if (i->role == ROLE_OFFSET && i->group_count == 4 && !i->finish && !group_at(i, 3)->width) { /* selp */
        uint32_t firsts = predicate_of(warp, group_at(i, 3));
        doubt = joined(within(doubt_of(warp, group_at(i, 1)), firsts),
                       within(doubt_of(warp, group_at(i, 2)), ~firsts));
        return within(joined(doubt, doubt_of(warp, group_at(i, 3))), mask);
    }
    if (doubt.lanes && i->types[0] == TYPE_pred &&
        i->group_count == 3) { /* `i < n && s[i] > 0` is defined. */
        for (const ptx_operand *o = i->operands + 1; o < i->operands + 3; o++)
            doubt.lanes &= doubt_of(warp, o).lanes | ~gh_ptx_deciding_lanes(i, predicate_of(warp, o));
    }
    if (i->finish && i->role == ROLE_OFFSET) { /* A shuffle passes them on itself. */
        warp->offered_doubt = joined(doubt, within(warp->offered_doubt, ~mask));
        return (ptx_doubt){0};
    }
    return (ptx_doubt){doubt.lanes && (i->finish || i->m) ? mask : doubt.lanes, doubt.cause};
}

static bool is_plain_store(const ptx_instruction *i)
{
    return i->role == ROLE_STORE && !i->m;
}

/* The lanes whose store goes to shared memory. */
static uint32_t shared_lanes(const ptx_warp *warp, const ptx_instruction *store)
{
    uint32_t lanes = store->space == SPACE_SHARED ? ALL_LANES : 0;
    for (unsigned lane = 0; store->space == SPACE_GENERIC && lane < LANES; lane++)
        lanes |= (uint32_t)is_shared_address(raw_lane(warp, store->operands, lane)) << lane;
    return lanes;
}

void gh_ptx_follow_doubts(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    if (i->rank >= warp->choice_end)
        warp->choice.lanes &= ~warp->active;
    ptx_doubt guard = within(doubt_at(warp, i->guard), warp->active);
    use(warp, i, within(doubt_of_sources(warp, i, true), mask));
    if (i->role == ROLE_BRANCH && i->group_count == 1) {
        follow_branch(warp, i, guard);
        return;
    }
    if (!only_computes(i)) {
        uint32_t users = is_plain_store(i) ? mask & ~shared_lanes(warp, i) : mask;
        use(warp, i, joined(guard, within(doubt_of_sources(warp, i, false), users)));
    }
    ptx_doubt always = joined(guard, within(warp->choice, mask));
    if (i->k && i->n == 8 && i->m <= 16 && i->group_count == 4 && group_size(i, 0) == group_size(i, 3) &&
        group_size(i, 0) <= MAX_SUM_REGISTERS) {
        follow_product(warp, i, always);
        return;
    }
    ptx_doubt doubt = joined(doubt_of_result(warp, i, mask), always);
    for (const ptx_operand *o = i->operands; o < i->operands + operand_count(i); o++)
        if (o->is_written)
            set_doubt(warp, o, mask, doubt);
}

/* A lane has read an undefined value, which starts at a byte of its access. */
static void doubt_read(ptx_warp *warp, const ptx_access *access, unsigned lane, uint32_t byte, uint32_t cause)
{
    const ptx_instruction *i = access->instruction;
    bool is_ldmatrix = i->m && !i->k && i->operands->is_written;
    if (i->role == ROLE_LOAD)
        gh_ptx_doubt(warp, i->operands + byte / access->element_bytes, (ptx_doubt){1U << lane, cause});
    else if (is_ldmatrix)
        gh_ptx_doubt(
            warp, i->operands + lane / 8,
            (ptx_doubt){HAS(i, trans) ? FIRST_OF_EACH_QUAD << lane % 8 / 2 : 15U << lane % 8 * 4, cause});
    else
        use(warp, i, (ptx_doubt){1U << lane, cause});
}

static void follow_read(ptx_warp *warp, const ptx_access *access, uint32_t mask)
{
    const uint16_t *causes = warp->block->shared_causes;
    uint32_t unwritten = 0;
    EACH_LANE(lane, mask) {
        /* Of neighbours with one address, only some were looked at. */
        bool is_repeat =
            lane > 0 && (mask >> (lane - 1) & 1) && access->addresses[lane] == access->addresses[lane - 1];
        unwritten = (is_repeat ? unwritten : 0) | warp->unwritten_bytes[lane];
        warp->unwritten_bytes[lane] = 0;
        for (uint32_t byte = 0; (causes || unwritten) && byte < access->size_bytes; byte++) {
            uint32_t cause = unwritten >> byte & 1 ? warp->unwritten_cause
                             : causes              ? causes[access->addresses[lane] + byte]
                                                   : 0;
            if (cause)
                doubt_read(warp, access, lane, byte, cause);
        }
    }
}

static void follow_write(ptx_warp *warp, const ptx_access *access, uint32_t mask)
{
    ptx_block *block = warp->block;
    const ptx_instruction *i = access->instruction;
    for (uint32_t first = 0; first < access->size_bytes; first += access->element_bytes) {
        ptx_doubt doubt = is_plain_store(i) ? doubt_of(warp, group_at(i, 1) + first / access->element_bytes)
                                            : (ptx_doubt){0};
        if (!block->shared_causes && (doubt.lanes & mask))
            block->shared_causes =
                gh_ptx_require_memory(block->worker, calloc(SHARED_END, sizeof *block->shared_causes));
        EACH_LANE(lane, block->shared_causes ? mask : 0)
            for (uint32_t byte = first; byte < first + access->element_bytes; byte++)
                block->shared_causes[access->addresses[lane] + byte] =
                    doubt.lanes >> lane & 1 ? doubt.cause : 0;
    }
}

void gh_ptx_follow_shared_doubts(ptx_warp *warp, const ptx_access *access, uint32_t mask)
{
    if (access->action == ACTION_READ || access->action == ACTION_ATOMIC)
        follow_read(warp, access, mask);
    else
        follow_write(warp, access, mask);
}
