/* Decodes a kernel, and then each function that it may reach. */
#include "device/ptx/decoder.h"

#include "base/status.h"

uint64_t *gh_ptx_map_at(ptx_decoder *d, ptx_map *map, uint64_t first, uint64_t second)
{
    const uint64_t key[] = {first, second};
    uint32_t number = GH_LIST_GROW(map->values) ? gh_intern(&map->keys, key, sizeof key) : 0;
    if (!number)
        gh_ptx_lack_memory(&d->r);
    if (number > GH_PTX_MAX_NAMES)
        gh_ptx_reject(&d->r, "there are more than %d names or source positions", GH_PTX_MAX_NAMES);
    if (number > map->values.count)
        map->values.items[map->values.count++] = 0;
    return &map->values.items[number - 1];
}

static void clear_map(ptx_map *map)
{
    gh_intern_clear(&map->keys);
    free(map->values.items);
    *map = (ptx_map){0};
}

uint32_t gh_ptx_need_function(ptx_decoder *d, const ptx_symbol *function)
{
    uint32_t symbol = (uint32_t)(function - d->r.module->symbols.list.items);
    uint64_t *number = gh_ptx_map_at(d, &d->function_numbers, symbol, 0);
    if (!*number) {
        APPEND(&d->r, d->kernel->functions, (ptx_function){.symbol = symbol});
        *number = d->kernel->functions.count;
    }
    return (uint32_t)*number - 1;
}

static void forget_function(ptx_decoder *d)
{
    gh_ptx_symbols_clear(&d->symbols);
    clear_map(&d->register_slots);
    d->parent_scopes.count = d->operands.count = d->first_operands.count = 0;
    d->label_uses.count = d->listed_targets.count = 0;
    d->scope = d->next_predicate_slot = 0;
    d->r.source = (gh_ptx_line){0};
    d->outer_source = d->r.source;
}

static void decode_function(ptx_decoder *d, size_t number)
{
    uint32_t symbol = d->kernel->functions.items[number].symbol;
    d->function = (ptx_function){
        .symbol = symbol, .first = (uint32_t)d->kernel->code.count, .register_bytes = FIRST_SLOT};
    d->is_in_kernel = number == 0;
    d->r.token = d->r.module->symbols.list.items[symbol].text;
    gh_ptx_read_function(d, d->r.module->symbols.list.items[symbol].end);
    gh_ptx_rank_instructions(d);
    gh_ptx_trace_origins(d);
    d->kernel->functions.items[number] = d->function;
    forget_function(d);
}

/* A call through a pointer may reach any function that a variable points to, as in a table of virtual ones.
 */
static void need_pointed_functions(ptx_decoder *d)
{
    const ptx_symbols *symbols = &d->r.module->symbols;
    for (const ptx_symbol *s = symbols->list.items; s < symbols->list.items + symbols->list.count; s++)
        if (s->kind == SYMBOL_FUNCTION && s->is_address_taken && s->text.text && !s->is_kernel)
            gh_ptx_need_function(d, s);
}

static void decode_functions(ptx_decoder *d)
{
    for (size_t number = 0; number < d->kernel->functions.count; number++) {
        bool had_indirect_calls = d->has_indirect_calls;
        decode_function(d, number);
        if (d->has_indirect_calls && !had_indirect_calls)
            need_pointed_functions(d);
    }
}

static gh_status decode(ptx_decoder *d, const ptx_symbol *entry)
{
    if (setjmp(d->r.escape))
        return d->r.status;
    gh_ptx_module *module = d->r.module;
    d->kernel = gh_ptx_allocate(&d->r, sizeof *d->kernel);
    d->kernel->next = module->kernels;
    d->kernel->module_variables = &module->variables;
    module->kernels = d->kernel;
    gh_ptx_need_function(d, entry);
    decode_functions(d);
    size_t constant_bytes = d->constants.count * sizeof *d->constants.items;
    APPEND(&d->r, d->kernel->code, (ptx_instruction){0}); /* The executor looks one past each instruction. */
    d->kernel->constants = gh_ptx_allocate(&d->r, constant_bytes + SLOT_PADDING);
    if (constant_bytes)
        memcpy(d->kernel->constants, d->constants.items, constant_bytes);
    return GH_OK;
}

gh_status gh_ptx_kernel_decode(gh_ptx_module *module, const char *symbol, const gh_ptx_kernel **out)
{
    *out = NULL;
    const ptx_symbol *entry =
        gh_ptx_look_up(&module->symbols, 0, (ptx_token){.text = symbol, .length = strlen(symbol)});
    if (!entry || !entry->is_kernel)
        return gh_fail(GH_ERR_FORMAT, "%s has no kernel '%s'", module->path, symbol);
    ptx_decoder d = {.r.module = module};
    gh_status status = decode(&d, entry);
    *out = status == GH_OK ? d.kernel : NULL;
    forget_function(&d);
    gh_intern_clear(&d.opcodes);
    ptx_map *maps[] = {&d.constant_slots, &d.function_numbers, &d.variable_numbers, &d.line_numbers,
                       &d.inlined_lines};
    for (size_t i = 0; i < sizeof maps / sizeof maps[0]; i++) // NOLINT(bugprone-sizeof-expression)
        clear_map(maps[i]);
    void *lists[] = {d.templates.items,      d.constants.items,  d.parent_scopes.items, d.operands.items,
                     d.first_operands.items, d.label_uses.items, d.listed_targets.items};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        free(lists[i]);
    return status;
}

const gh_ptx_line *gh_ptx_kernel_lines(const gh_ptx_kernel *kernel, int32_t *count)
{
    *count = (int32_t)kernel->lines.count;
    return kernel->lines.items;
}
