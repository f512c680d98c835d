/* Which tensor or variable an address lies in, among those that it may have come from. */
#include "device/ptx/memory.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct search {
    ptx_worker *worker;
    ptx_space space; /* global or shared */
    uint64_t address, size_bytes;
    ptx_region best;
    uint64_t distance; /* of the best from the access: 0 if that lies inside it */
} search;

static void consider(search *s, ptx_region region)
{
    uint64_t offset = s->address - region.start, distance = s->address < region.start ? -offset : offset + 1;
    if (s->address >= region.start)
        distance = offset < region.size_bytes ? s->size_bytes > region.size_bytes - offset
                                              : offset - region.size_bytes + 1;
    if (distance < s->distance) {
        s->best = region;
        s->distance = distance;
    }
}

static void consider_memory(search *s, const gh_ptx_memory *memory)
{
    consider(s, (ptx_region){memory->start, memory->size_bytes, memory->name, memory->element_bytes,
                             REGION_TENSOR, SPACE_GLOBAL, false});
}

static void consider_variable(search *s, const ptx_variable *variable)
{
    bool is_shared = variable->space == SPACE_SHARED,
         is_dynamic = is_shared && variable->address == DYNAMIC_SHARED_START;
    uint64_t size_bytes = is_dynamic ? s->worker->grid->launch->shared_bytes : variable->size_bytes;
    if (is_shared == (s->space == SPACE_SHARED))
        consider(s, (ptx_region){variable->address, size_bytes, variable->name, 0, REGION_VARIABLE,
                                 variable->space, false});
}

static bool holds(const gh_ptx_memory *memory, uint64_t address)
{
    return address - memory->start < memory->size_bytes;
}

/* Memory that is none of the launch's tensors, but that its caller allows. */
static const gh_ptx_memory *other_memory(ptx_worker *worker, uint64_t address)
{
    ptx_grid *grid = worker->grid;
    const gh_ptx_launch *launch = grid->launch;
    gh_ptx_memory *found = NULL, described = {0};
    if (!launch->reach.find_memory || address == 0)
        return NULL;
    pthread_mutex_lock(&grid->lock);
    for (size_t at = 0; at < grid->found.count && !found; at++)
        found = holds(grid->found.items[at], address) ? grid->found.items[at] : NULL;
    bool is_new = !found && launch->reach.find_memory(launch->reach.context, address, &described);
    if (is_new && GH_LIST_GROW(grid->found) && (found = malloc(sizeof *found))) {
        *found = described;
        grid->found.items[grid->found.count++] = found;
    }
    pthread_mutex_unlock(&grid->lock);
    return is_new ? gh_ptx_require_memory(worker, found) : found;
}

static uint64_t parameter_value(const ptx_grid *grid, uint32_t offset)
{
    uint64_t value = 0;
    if ((uint64_t)offset + sizeof value <= grid->kernel->parameter_bytes)
        memcpy(&value, grid->parameters + offset, sizeof value);
    return value;
}

/* Returns whether the parameter points to anything. */
static bool consider_parameter(search *s, uint32_t offset)
{
    const ptx_grid *grid = s->worker->grid;
    const gh_ptx_launch *launch = grid->launch;
    uint64_t value = parameter_value(grid, offset);
    bool is_pointer = false;
    for (const gh_ptx_memory *tensor = launch->reach.tensors;
         tensor < launch->reach.tensors + launch->reach.tensor_count; tensor++)
        if (tensor->parameter < 0 ? holds(tensor, value)
                                  : (size_t)tensor->parameter < grid->kernel->parameters.count &&
                                        grid->kernel->parameters.items[tensor->parameter].offset == offset) {
            consider_memory(s, tensor);
            is_pointer = true;
        }
    const gh_ptx_memory *other = is_pointer ? NULL : other_memory(s->worker, value);
    if (other)
        consider_memory(s, other);
    return is_pointer || other;
}

static void consider_origins(search *s, ptx_origins origins)
{
    const gh_ptx_kernel *kernel = s->worker->grid->kernel;
    for (uint32_t at = 0; at < kernel->source_count; at++) {
        ptx_source source = kernel->sources[at];
        if ((origins >> at & 1) && source.variable)
            consider_variable(s, &kernel->variables.items[source.variable - 1]);
        else if ((origins >> at & 1) && s->space != SPACE_SHARED)
            consider_parameter(s, source.parameter_offset);
    }
}

static void consider_all(search *s)
{
    const ptx_grid *grid = s->worker->grid;
    const gh_ptx_kernel *kernel = grid->kernel;
    for (size_t at = 0; at < kernel->variables.count; at++)
        consider_variable(s, &kernel->variables.items[at]);
    if (kernel->special_registers >> SPECIAL_RESERVED_SMEM & 1)
        consider_variable(
            s, &(ptx_variable){"(reserved)", SPACE_SHARED, RESERVED_SHARED_START, RESERVED_SHARED_BYTES});
    if (s->space == SPACE_SHARED)
        return;
    for (int32_t at = 0; at < grid->launch->reach.tensor_count; at++)
        consider_memory(s, &grid->launch->reach.tensors[at]);
    for (size_t at = 0; s->distance > 0 && at < kernel->module_variables->count; at++)
        consider_variable(s, &kernel->module_variables->items[at]);
    consider(s, (ptx_region){(uintptr_t)grid->parameters, kernel->parameter_bytes, "the kernel's parameters",
                             0, REGION_TENSOR, SPACE_PARAM, false});
    consider(s, (ptx_region){(uintptr_t)grid->workspace, sizeof grid->workspace, "the grid's barrier", 0,
                             REGION_TENSOR, SPACE_GLOBAL, false});
    const gh_ptx_memory *other = s->distance > 0 ? other_memory(s->worker, s->address) : NULL;
    if (other)
        consider_memory(s, other);
}

/* Most inputs are never written, and their reads need no record. */
static bool may_be_written(ptx_worker *worker, const ptx_region *region)
{
    const gh_ptx_kernel *kernel = worker->grid->kernel;
    if (region->space == SPACE_CONST || region->space == SPACE_PARAM)
        return false;
    for (uint32_t at = 0; at < kernel->source_count && !(kernel->written & ANY_ORIGIN); at++) {
        search s = {worker, SPACE_GLOBAL, region->start, 1, .distance = UINT64_MAX};
        consider_origins(&s, kernel->written & UINT64_C(1) << at);
        if (s.distance <= region->size_bytes && s.best.start + s.best.size_bytes > region->start)
            return true;
    }
    return kernel->written & ANY_ORIGIN;
}

static ptx_text region_text(const ptx_region *region)
{
    ptx_text made;
    const char *kind = region->space == SPACE_CONST            ? "constant"
                       : region->space == SPACE_GLOBAL         ? "global variable"
                       : region->start == DYNAMIC_SHARED_START ? "dynamic shared memory"
                                                               : "shared variable";
    if (region->kind == REGION_TENSOR)
        snprintf(made.text, sizeof made.text, "%s", region->name);
    else
        snprintf(made.text, sizeof made.text, "the %s '%.100s' (%" PRIu64 " bytes)", kind, region->name,
                 region->size_bytes);
    return made;
}

ptx_text gh_ptx_place_text(const ptx_region *region, uint64_t address)
{
    int64_t offset = (int64_t)(address - region->start);
    bool is_element = region->element_bytes > 0 && offset % region->element_bytes == 0;
    ptx_text made;
    snprintf(made.text, sizeof made.text, "%s %" PRId64 " of %.200s", is_element ? "element" : "byte",
             is_element ? offset / region->element_bytes : offset, region_text(region).text);
    return made;
}

static _Noreturn void fail_outside(ptx_warp *warp, const ptx_access *access, unsigned lane, const search *s,
                                   bool is_traced)
{
    const ptx_instruction *i = access->instruction;
    ptx_text thread = gh_ptx_lane_text(warp, lane);
    const char *verb = gh_ptx_verb(access);
    enum { NEARBY_BYTES = 1 << 20 };
    if (s->best.name && (is_traced || (s->distance < NEARBY_BYTES && s->best.space != SPACE_PARAM)))
        gh_ptx_fail(warp, i, GH_PTX_ILLEGAL_ADDRESS, "out of bounds: %s %s %u bytes at %s", thread.text, verb,
                    access->size_bytes, gh_ptx_place_text(&s->best, s->address).text);
    gh_ptx_fail(warp, i, GH_PTX_ILLEGAL_ADDRESS,
                "an illegal access: %s %s the address 0x%" PRIx64 ", which lies in %s%s", thread.text, verb,
                s->address, s->space == SPACE_SHARED ? "no shared variable" : "none of the launch's tensors",
                s->space != SPACE_SHARED && s->address < NEARBY_BYTES ? "; is an argument nil?" : "");
}

ptx_region gh_ptx_find_region(ptx_warp *warp, const ptx_access *access, ptx_space space, unsigned lane)
{
    ptx_worker *worker = warp->block->worker;
    ptx_origins origins = access->operand->is_address ? access->operand->origins : ANY_ORIGIN;
    search s = {worker, space, access->addresses[lane], access->size_bytes, .distance = UINT64_MAX};
    consider_origins(&s, origins);
    bool is_traced = s.best.name && !(origins & ANY_ORIGIN);
    if (s.distance > 0 && !is_traced)
        consider_all(&s);
    if (s.distance > 0)
        fail_outside(warp, access, lane, &s, is_traced && s.address > PAGE_BYTES * (space != SPACE_SHARED));
    bool is_read_only = s.best.space == SPACE_CONST || s.best.space == SPACE_PARAM;
    if (is_read_only && access->action != ACTION_READ)
        gh_ptx_fail(warp, access->instruction, GH_PTX_ILLEGAL_ADDRESS, "%s %s %s, which can only be read",
                    gh_ptx_lane_text(warp, lane).text, gh_ptx_verb(access),
                    gh_ptx_place_text(&s.best, s.address).text);
    s.best.is_watched =
        space == SPACE_SHARED || access->action != ACTION_READ || may_be_written(worker, &s.best);
    return s.best;
}
