/* Finds which parameters or variables each address can derive from, so that an access that strays from one
 * tensor into the next is caught. Where the code does not tell, as for a pointer that was loaded, any will
 * do. */
#include "device/ptx/decoder.h"
#include "device/ptx/special.h"

enum { MOST_PASSES = 64, PEEK_DISTANCE = 256, SPARE_DISTANCE = 1024 };

typedef struct register_facts {
    ptx_origins origins;
    bool is_read, feeds_address;
} register_facts;

typedef struct analysis {
    gh_ptx_kernel *kernel;
    ptx_instruction *first, *end;
    register_facts *registers, other; /* `other` stands for what is no register of 32 or 64 bits */
} analysis;

static register_facts *facts_of(analysis *a, const ptx_operand *operand)
{
    a->other = (register_facts){.is_read = operand->offset != SLOT_SINK};
    bool is_tracked = operand->bank == BANK_REGISTERS && operand->width && operand->offset >= FIRST_SLOT;
    return is_tracked ? &a->registers[operand->offset / 128] : &a->other;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define EACH_OPERAND(o, i) for (ptx_operand *o = (i)->operands; (o) < (i)->operands + operand_count(i); (o)++)

static bool is_passed_on(const ptx_instruction *i, const ptx_operand *source)
{
    return !source->is_written &&
           (i->role == ROLE_OFFSET || (i->role == ROLE_PRODUCT && source == group_at(i, i->group_count - 1)));
}

/* Only what feeds an address needs one of the few sources. Returns whether anything changed. */
static bool mark_feeders(analysis *a)
{
    bool has_changed = false;
    for (ptx_instruction *i = a->end; i-- > a->first;) {
        bool feeds_address = false;
        EACH_OPERAND(o, i) {
            register_facts *facts = facts_of(a, o);
            facts->is_read |= !o->is_written;
            if (o->is_written) {
                feeds_address |= facts->feeds_address;
            } else if ((o->is_address || (feeds_address && is_passed_on(i, o))) && !facts->feeds_address) {
                facts->feeds_address = true;
                has_changed |= facts != &a->other;
            }
        }
    }
    return has_changed;
}

static ptx_origins source_bit(gh_ptx_kernel *kernel, ptx_source source)
{
    uint32_t number = 0;
    while (number < kernel->source_count && memcmp(&kernel->sources[number], &source, sizeof source) != 0)
        number++;
    if (number == kernel->source_count && number < MAX_SOURCES)
        kernel->sources[kernel->source_count++] = source;
    return UINT64_C(1) << number;
}

static ptx_origins origins_of(analysis *a, const ptx_operand *o)
{
    if (o->variable)
        return source_bit(a->kernel, (ptx_source){.variable = o->variable});
    bool is_frame = o->bank == BANK_REGISTERS && o->offset == SLOT_LOCAL_BASE;
    return is_frame ? 0 : facts_of(a, o)->origins;
}

static ptx_origins origins_of_result(analysis *a, const ptx_instruction *i, const ptx_operand *result)
{
    const ptx_operand *address = group_at(i, 1);
    if (i->role == ROLE_LOAD && is_parameter_base(address) && bits_of(result->type) == 64)
        return source_bit(
            a->kernel, (ptx_source){.parameter_offset = address->displacement + 8 * (result - i->operands)});
    if (i->role == ROLE_LOAD || i->role == ROLE_ATOMIC || i->role == ROLE_CALL)
        return bits_of(result->type) == 64 ? ANY_ORIGIN : 0;
    ptx_origins origins = 0;
    EACH_OPERAND(o, i)
        if (is_passed_on(i, o))
            origins |= origins_of(a, o);
    return origins;
}

static bool spread_origins(analysis *a)
{
    bool has_changed = false;
    for (ptx_instruction *i = a->first; i < a->end; i++)
        EACH_OPERAND(o, i) {
            register_facts *facts = facts_of(a, o);
            if (!o->is_written || !facts->feeds_address)
                continue;
            ptx_origins origins = facts->origins | origins_of_result(a, i, o);
            has_changed |= origins != facts->origins;
            facts->origins = origins;
        }
    return has_changed;
}

static bool settles(analysis *a, bool (*pass)(analysis *))
{
    for (int count = 0; count < MOST_PASSES; count++)
        if (!pass(a))
            return true;
    return false;
}

/* The usual loop around atomicCAS starts with a plain load, as does a test of whether atomicMax is needed. */
static void mark_peeks(const analysis *a, ptx_instruction *atomic)
{
    ptx_origins origins = group_at(atomic, atomic->operands->is_written)->origins;
    for (ptx_instruction *i = atomic - a->first > PEEK_DISTANCE ? atomic - PEEK_DISTANCE : a->first;
         i < a->end && i - atomic < PEEK_DISTANCE; i++)
        if (i->role == ROLE_LOAD && i->rank < atomic->rank && (group_at(i, 1)->origins & origins))
            i->is_peek = true;
}

/* Where a tile has fewer elements than threads, Triton has several threads load each, and a guarded store
 * lets only one of them write it back. The others' loads race with that, and their values go nowhere. */
static void mark_spare_loads(const analysis *a, const ptx_instruction *store)
{
    const ptx_operand *address = store->operands;
    for (ptx_instruction *i =
             store - a->first > SPARE_DISTANCE ? a->first + (store - a->first - SPARE_DISTANCE) : a->first;
         i < store; i++) {
        const ptx_operand *loaded = group_at(i, 1);
        if (i->role == ROLE_LOAD && i->space == SPACE_GLOBAL && loaded->bank == address->bank &&
            loaded->offset == address->offset && loaded->displacement == address->displacement)
            i->is_unwatched = true;
    }
}

static void apply(analysis *a, bool is_settled)
{
    for (ptx_instruction *i = a->first; i < a->end; i++) {
        bool may_write = (i->role == ROLE_STORE || i->role == ROLE_ATOMIC) &&
                         (i->space == SPACE_GENERIC || i->space == SPACE_GLOBAL);
        EACH_OPERAND(o, i) {
            o->is_unused = o->is_written && !facts_of(a, o)->is_read;
            if (!o->is_address)
                continue;
            o->origins = origins_of(a, o);
            o->origins |= is_settled && o->origins ? 0 : ANY_ORIGIN;
            a->kernel->written |= may_write ? o->origins : 0;
        }
    }
    for (ptx_instruction *i = a->first; i < a->end; i++)
        if (i->role == ROLE_ATOMIC &&
            (HAS(i, cas) || HAS(i, min) || HAS(i, max) || HAS(i, or) || HAS(i, exch)))
            mark_peeks(a, i);
        else if (i->role == ROLE_STORE && i->space == SPACE_GLOBAL && i->guard != SLOT_TRUE)
            mark_spare_loads(a, i);
}

void gh_ptx_trace_origins(ptx_decoder *d)
{
    const ptx_function *function = &d->function;
    ptx_instruction *code = d->kernel->code.items;
    analysis a = {.kernel = d->kernel,
                  .first = code + function->first,
                  .end = code + function->end,
                  .registers = calloc(function->register_bytes / 128, sizeof(register_facts))};
    if (!a.registers)
        gh_ptx_lack_memory(&d->r);
    for (uint32_t at = 0; at < function->result_count + function->argument_count; at++)
        *facts_of(&a, &function->parameters[at]) = (register_facts){ANY_ORIGIN, true, false};
    apply(&a, settles(&a, mark_feeders) && settles(&a, spread_origins));
    free(a.registers);
}
