/* Calls and returns, and the frames that hold a function's registers and local memory. */
#include "device/ptx/machine.h"

enum { FRAME_ALIGNMENT = 256 };

static size_t frame_bytes(const ptx_function *function)
{
    return (size_t)function->register_bytes + SLOT_PADDING + (size_t)LANES * function->local_bytes;
}

static ptx_frame *take_frame(ptx_worker *worker, const ptx_function *function)
{
    ptx_frame **list = &worker->free_frames[function - worker->grid->kernel->functions.items], *frame = *list;
    if (frame) {
        *list = frame->next_free;
        free(frame->doubts);
        frame->doubts = NULL;
        return frame;
    }
    frame = gh_ptx_require_memory(worker, calloc(1, sizeof *frame + FRAME_ALIGNMENT + frame_bytes(function)));
    frame->next_allocated = worker->frames;
    worker->frames = frame;
    frame->function = function;
    frame->registers = (char *)(frame + 1) + -(uintptr_t)(frame + 1) % FRAME_ALIGNMENT;
    frame->locals = frame->registers + function->register_bytes + SLOT_PADDING;
    *(uint32_t *)(frame->registers + SLOT_TRUE) = ALL_LANES;
    return frame;
}

ptx_frame *gh_ptx_frame_open(ptx_warp *warp, const ptx_function *function, const ptx_instruction *call,
                             uint32_t lanes)
{
    ptx_frame *caller = warp->frame;
    uint64_t local_start = caller ? caller->local_start + caller->function->local_bytes : LOCAL_START;
    local_start += -local_start % FRAME_ALIGNMENT;
    warp->block->stack_bytes += frame_bytes(function);
    ptx_worker *worker = warp->block->worker;
    if (caller && !worker->free_frames[function - warp->kernel->functions.items])
        worker->call_bytes += frame_bytes(function);
    if ((caller && caller->depth == GH_PTX_MAX_CALL_DEPTH) || worker->call_bytes > GH_PTX_MAX_STACK_BYTES ||
        warp->block->stack_bytes > GH_PTX_MAX_STACK_BYTES)
        gh_ptx_fail(warp, call ? call : warp->kernel->code.items, GH_PTX_OTHER_FAULT,
                    "the stack of %s overflows: it is %u calls deep",
                    gh_ptx_lane_text(warp, __builtin_ctz(lanes)).text, caller ? caller->depth : 0);
    ptx_frame *frame = take_frame(worker, function);
    frame->caller = caller;
    frame->call = call;
    frame->lanes = lanes;
    frame->depth = caller ? caller->depth + 1 : 0;
    frame->local_start = local_start;
    for (int lane = 0; lane < LANES; lane++)
        ((uint64_t *)(frame->registers + SLOT_LOCAL_BASE))[lane] = local_start;
    return frame;
}

static void leave_frame(ptx_warp *warp, ptx_frame *frame, uint32_t lanes)
{
    frame->lanes &= ~lanes;
    if (frame->lanes)
        return;
    ptx_frame **list = &warp->block->worker->free_frames[frame->function - warp->kernel->functions.items];
    warp->block->stack_bytes -= frame_bytes(frame->function);
    frame->next_free = *list;
    *list = frame;
}

/* Either side is a register or a .param variable. The warp's registers stay those of its running frame. */
static void pass(ptx_warp *warp, const ptx_frame *to, const ptx_operand *target, const ptx_frame *from,
                 const ptx_operand *source, uint32_t mask)
{
    EACH_LANE(lane, mask) {
        warp->banks[BANK_REGISTERS] = from->registers;
        uint64_t value = source->number ? 0 : raw_lane(warp, source, lane), received = 0;
        size_t source_bytes = source->number ? source->number : sizeof value;
        size_t target_bytes = target->number ? target->number : sizeof value;
        memcpy(target->number ? passed_bytes(to, target, lane) : (char *)&received,
               source->number ? passed_bytes(from, source, lane) : (char *)&value,
               source_bytes < target_bytes ? source_bytes : target_bytes);
        warp->banks[BANK_REGISTERS] = to->registers;
        if (!target->number)
            put_lane(warp, target, lane, received);
    }
    warp->banks[BANK_REGISTERS] = warp->frame->registers;
}

static void enter(ptx_warp *warp, const ptx_instruction *i, const ptx_function *function, uint32_t lanes)
{
    if (function->argument_count != group_size(i, CALL_ARGUMENTS) ||
        function->result_count < group_size(i, CALL_RESULTS))
        gh_ptx_fail(warp, i, GH_PTX_OTHER_FAULT,
                    "%s calls a function whose parameters are not those of the call",
                    gh_ptx_lane_text(warp, __builtin_ctz(lanes)).text);
    ptx_frame *frame = gh_ptx_frame_open(warp, function, i, lanes);
    for (uint32_t at = 0; at < function->argument_count; at++)
        pass(warp, frame, function->parameters + function->result_count + at, warp->frame,
             group_at(i, CALL_ARGUMENTS) + at, lanes);
    gh_ptx_set_aside(warp, lanes, warp->kernel->code.items + function->first, WAITS_FOR_NOTHING)->frame =
        frame;
    warp->turns_left -= warp->turns_left > 0; /* A recursion may run for ever without a loop. */
}

static const ptx_function *function_at(ptx_warp *warp, const ptx_instruction *i, unsigned lane)
{
    uint64_t address = get_lane(warp, group_at(i, CALL_POINTER), lane);
    for (size_t at = 1; at < warp->kernel->functions.count; at++)
        if (FUNCTION_WINDOW + warp->kernel->functions.items[at].symbol == address)
            return &warp->kernel->functions.items[at];
    gh_ptx_fail(warp, i, GH_PTX_ILLEGAL_ADDRESS, "%s calls an address that is no function of this module",
                gh_ptx_lane_text(warp, lane).text);
}

static void call(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    if (group_size(i, CALL_POINTER) == 0) {
        enter(warp, i, &warp->kernel->functions.items[i->target], mask);
        return;
    }
    for (uint32_t rest = mask, lanes; rest; rest &= ~lanes) {
        const ptx_function *function = function_at(warp, i, __builtin_ctz(rest));
        lanes = 0;
        EACH_LANE(lane, rest)
            lanes |= (uint32_t)(function_at(warp, i, lane) == function) << lane;
        enter(warp, i, function, lanes);
    }
}

static void end_threads(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    for (ptx_frame *frame = warp->frame; frame; frame = frame->caller)
        leave_frame(warp, frame, mask);
    warp->active &= ~mask;
    warp->live &= ~mask;
    warp->block->live_warps -= warp->live == 0;
    warp->block->idle_polls = 0;
    warp->limit = 0;
    if (warp->path_count > 0)
        gh_ptx_recount_barriers(warp);
}

static void return_to_caller(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    ptx_frame *frame = warp->frame;
    if (!frame->caller) {
        end_threads(warp, i, mask);
        return;
    }
    for (uint32_t at = 0; at < group_size(frame->call, CALL_RESULTS); at++)
        pass(warp, frame->caller, group_at(frame->call, CALL_RESULTS) + at, frame,
             frame->function->parameters + at, mask);
    gh_ptx_set_aside(warp, mask, frame->call + 1, WAITS_FOR_NOTHING)->frame = frame->caller;
    leave_frame(warp, frame, mask);
}

const ptx_opcode gh_ptx_call_opcodes[] = {
    {"call", "c", "uni", .run = call, ROLE_CALL},
    {"ret", "", "uni", .run = return_to_caller, ROLE_END},
    {"exit", "", "", .run = end_threads, ROLE_END},
    {0},
};
