#include "tests/ptx/values.h"

#include "device/ptx/opcodes.h"

#include <inttypes.h>

enum { MAX_CASES = 3072, RANDOM_CASES = 200 };
#define UNTOUCHED UINT64_C(0x5a5a5a5a5a5a5a5b)

size_t checked_values;

typedef struct trial {
    const family *family;
    form form;
    size_t count;
    uint64_t inputs[MAX_CASES][MAX_INPUTS], expected[MAX_CASES];
    uint64_t first_results[MAX_CASES];
    bool has_run;
} trial;

static int whole_bits(const type *t)
{
    return t->bits * t->parts;
}

static form form_of(const char *opcode, const char *names)
{
    form f = {.opcode = opcode, .input_count = -1};
    for (const char *at = names; *at; at += strcspn(at, " "), at += *at == ' ') {
        const type *first = type_in(opcode, 0), *named = type_named(at, strcspn(at, " "));
        if (*at == 'W') {
            const char *doubled = text("%c%d", first->kind, 2 * first->bits);
            named = type_named(doubled, strlen(doubled));
        } else if (!named) {
            named = type_in(opcode, 'T' - *at);
        }
        assert_non_null(named);
        *(f.input_count < 0 ? &f.result : &f.inputs[f.input_count]) = named;
        f.input_count++;
    }
    return f;
}

/* Every combination of edges if there is room, and otherwise a random choice of them. Then random values. */
static void choose_inputs(trial *t)
{
    uint64_t edges[MAX_INPUTS][MAX_EDGES];
    size_t counts[MAX_INPUTS], combinations = 1, room = MAX_CASES - RANDOM_CASES;
    for (int at = 0; at < t->form.input_count; at++) {
        bool is_thorough = t->form.input_count == 1 || has(t->form.opcode, "cvt");
        combinations *= counts[at] = edge_values(t->form.inputs[at], is_thorough, edges[at]);
    }
    size_t edge_count = combinations < room ? combinations : room;
    t->count = (edge_count + RANDOM_CASES + 255) / 256 * 256;
    for (size_t number = 0; number < t->count; number++) {
        size_t rest = combinations > room ? random_bits() : number;
        for (int at = 0; at < t->form.input_count && counts[at] > 0; rest /= counts[at++])
            t->inputs[number][at] =
                number < edge_count ? edges[at][rest % counts[at]] : random_value(t->form.inputs[at]);
    }
}

static uint64_t expected_of(const trial *t, const uint64_t *x)
{
    const form *f = &t->form;
    if (!t->family->is_by_halves || f->result->parts == 1)
        return t->family->expected(f, x);
    uint64_t result = 0, halves[MAX_INPUTS];
    for (int shift = 0; shift < 32; shift += 16) {
        for (int at = 0; at < MAX_INPUTS; at++)
            halves[at] = low_bits(x[at] >> shift, 16);
        result |= low_bits(t->family->expected(f, halves), 16) << shift;
    }
    return result;
}

static int register_bits(const type *t, int least_bits)
{
    return whole_bits(t) > least_bits ? whole_bits(t) : least_bits;
}

static const char *declare_and_load(const type *t, char name, int least_bits, int offset)
{
    int bits = register_bits(t, least_bits);
    if (t->kind == 'p')
        return text(".reg .pred %%%c; ld.b32 %%r0, [%%in+%d]; and.b32 %%r0, %%r0, 1; "
                    "setp.ne.b32 %%%c, %%r0, 0;\n",
                    name, offset, name);
    return text(".reg .b%d %%%c; ld.b%d %%%c, [%%in+%d];\n", bits, name, bits, name, offset);
}

/* The instruction runs under a guard, and then in all lanes. */
static const char *body_of(const trial *t, int least_bits)
{
    const form *f = &t->form;
    const char *body = declare_and_load(f->result, 'd', least_bits, 8 * MAX_INPUTS), *operands = "%d";
    for (int at = 0; at < f->input_count; at++) {
        body = text("%s%s", body, declare_and_load(f->inputs[at], "abce"[at], least_bits, 8 * at));
        operands = text("%s, %%%c", operands, "abce"[at]);
    }
    body = text("%s%srem.u32 %%r0, %%i, 3; setp.eq.u32 %%p0, %%r0, 0;\n", body,
                t->family->before ? t->family->before : "");
    for (int pass = 0; pass < 2; pass++) {
        const char *guard = pass == 0 ? "@!%p0 " : "";
        body = text("%s%s%s %s;\n", body, guard, f->opcode,
                    t->family->operands ? t->family->operands : operands);
        if (f->result->kind == 'p')
            body = text("%sselp.b32 %%r0, 1, 0, %%d; st.b32 [%%out+%d], %%r0;\n", body, 8 * pass);
        else
            body = text("%sst.b%d [%%out+%d], %%d;\n", body, register_bits(f->result, least_bits), 8 * pass);
    }
    return body;
}

/* PTX says which NaN an f64 result is only for abs, and for what merely moves bits. */
static bool agrees(const trial *t, uint64_t found, uint64_t expected)
{
    const type *result = t->form.result;
    if (found == expected || result->kind != 'f')
        return found == expected;
    int fraction_end = result->bits - 1 - result->exponent_bits;
    uint64_t infinity = low_bits(UINT64_MAX, result->exponent_bits) << fraction_end;
    if (result->bits == 64 && expected == UINT64_MAX / 2)
        return low_bits(found, 63) > infinity;
    for (unsigned shift = 0; shift < (unsigned)whole_bits(result) && shift < 64; shift += result->bits) {
        uint64_t a = low_bits(found >> shift, result->bits);
        uint64_t b = low_bits(expected >> shift, result->bits);
        uint64_t size = low_bits(b, result->bits - 1);
        if ((a > b ? a - b : b - a) > (size > 0 && size < infinity ? t->family->slack : 0))
            return false;
    }
    return t->family->slack > 0;
}

static void run(trial *t, int least_bits, const char *isa)
{
    static uint64_t in[MAX_CASES][MAX_INPUTS + 1], out[MAX_CASES][2];
    const form *f = &t->form;
    for (size_t number = 0; number < t->count; number++) {
        for (int at = 0; at < f->input_count; at++) /* The bits above a source's type must not matter. */
            in[number][at] =
                t->inputs[number][at] | (UNTOUCHED - low_bits(UNTOUCHED, whole_bits(f->inputs[at])));
        in[number][MAX_INPUTS] = UNTOUCHED;
    }
    setenv("GPUHOST_CPU_ISA", isa, true);
    assert_ok(try_module(module_of("", body_of(t, least_bits), sizeof *in, sizeof *out),
                         (job){(uint32_t)t->count, in, out, sizeof in, sizeof out}));
    /* Only cvt defines the further bits of a wider register. */
    int bits = has(f->opcode, "cvt") ? register_bits(f->result, least_bits) : whole_bits(f->result);
    for (size_t number = 0; number < t->count; number++) {
        const uint64_t *x = t->inputs[number];
        uint64_t guarded = low_bits(out[number][0], bits), found = low_bits(out[number][1], bits);
        uint64_t expected = low_bits(t->expected[number], whole_bits(f->result));
        if (f->result->parts == 1)
            expected = low_bits((uint64_t)value_of(expected, f->result), bits);
        uint64_t own = low_bits(found, whole_bits(f->result));
        if (!agrees(t, found, expected) ||
            !agrees(t, guarded, number % 3 ? expected : low_bits(UNTOUCHED, bits)) ||
            (t->has_run && t->family->slack && own != t->first_results[number]))
            fail_msg("%s of %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " is %" PRIx64 ", and %" PRIx64
                     " under a guard; expected %" PRIx64 " (registers of %d bits or more, %s)",
                     f->opcode, x[0], x[1], x[2], x[3], found, guarded, expected, least_bits, isa);
        t->first_results[number] = own;
    }
    t->has_run = true;
}

static void check_opcode(const char *opcode, const void *family)
{
    static trial t;
    memset(&t, 0, sizeof t);
    t.family = family;
    t.form = form_of(opcode, t.family->types);
    choose_inputs(&t);
    for (size_t number = 0; number < t.count; number++)
        t.expected[number] = expected_of(&t, t.inputs[number]);
    checked_values += t.count;
    run(&t, 16, "avx512");
    bool is_fast = gh_ptx_fast_handler(opcode);
    if (is_fast) {
        run(&t, 16, "avx2");
        run(&t, 16, "baseline");
    }
    bool may_be_wider = has(opcode, "cvt") && t.form.input_count == 1;
    if (may_be_wider)
        run(&t, 32, "avx512");
    if (may_be_wider || is_fast) /* A register wider than its type selects the general formula. */
        run(&t, 64, "avx512");
}

void check_family(family family)
{
    each_opcode(family.pattern, check_opcode, &family);
}
