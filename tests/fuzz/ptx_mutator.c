/* Changing bytes seldom leaves PTX that decodes, so most mutations put in a statement made from the
 * executor's opcode tables. Its words and operands are chosen at random, and nearly always of the kinds that
 * its row asks. */
#include "device/ptx/opcodes.h"

#include <stdarg.h>
#include <stdio.h>

size_t LLVMFuzzerMutate(char *text, size_t size_bytes, size_t room);

#define REGISTERS                                                                                            \
    ".reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<8>; .reg .b64 %x<8>; .reg .b128 %q<2>;"                 \
    ".local .align 16 .b8 l[32]; .param .b64 v; mov.u32 %r1, %tid.x; mov.u32 %r2, -1; and.b32 %r3, %r1, 1;"  \
    "setp.eq.u32 %p1, %r3, 0; setp.lt.u32 %p2, %r1, 16; mov.u64 %x3, s; mad.wide.u32 %x3, %r1, 16, %x3;"     \
    "cvta.shared.u64 %x4, %x3; cvta.local.u64 %x5, l; t: .branchtargets a, b, c;"
#define PLACES "\na:\nb:\nc:\n}"

/* Statements go at the starts of its lines. */
static const char skeleton[] =
    ".global .align 16 .u64 g[4] = {f}; .const .align 16 .b8 n[16] = {37, 42, 100, 37, 46, 115};"
    " .shared .b64 m; .shared .align 128 .b8 "
    "s[1024];"
    ".extern .shared .align 16 .b8 e[]; .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);"
    ".func (.reg .b64 %x0) f(.reg .b64 %x1) {" REGISTERS PLACES
    ".entry k(.param .u64 in, .param .u64 out) {" REGISTERS
    "ld.param.u64 %x1, [in]; ld.param.u64 %x2, [out]; mad.wide.u32 %x2, %r1, 32, %x2;"
    "st.shared.v2.u64 [%x3], {%x1, %x2}; mbarrier.init.shared.b64 [m], 32; mov.u64 %x6, n;"
    "mov.u64 %x7, f; cp.async.ca.shared.global [e], [%x1], 16; bar.sync 0;" PLACES;

typedef struct statement {
    char text[2048];
    int length, bits[2], type_count, repeats;
    unsigned seed;
} statement;

static int below(statement *s, int limit)
{
    return rand_r(&s->seed) % limit;
}

__attribute__((format(printf, 2, 3))) static void put(statement *s, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    s->length += vsnprintf(s->text + s->length, sizeof s->text - s->length, format, values);
    s->length = s->length < (int)sizeof s->text ? s->length : (int)sizeof s->text - 1;
    va_end(values);
}

/* One of some choices between spaces or, if there are any, between bars. */
static int choose(statement *s, const char *choices, const char **chosen)
{
    const char *gap = strchr(choices, '|') ? "|" : " ";
    int count = 0;
    *chosen = "";
    for (const char *at = choices; *(at += strspn(at, gap)); at += strcspn(at, gap))
        *chosen = below(s, ++count) ? *chosen : at;
    return (int)strcspn(*chosen, gap);
}

static void put_one_of(statement *s, const char *choices)
{
    const char *chosen;
    int length = choose(s, choices, &chosen);
    put(s, "%.*s", length, chosen);
}

static int bits_of_word(const char *word, int length)
{
    for (int type = 1; type < TYPE_COUNT; type++)
        if (strncmp(gh_ptx_types[type].name, word, length) == 0 && !gh_ptx_types[type].name[length])
            return (int)bits_of(type);
    return 0;
}

static void put_words(statement *s, const ptx_opcode *row)
{
    int types = strchr(row->form, 'L') ? 1 + below(s, 4) : strchr(row->form, 'b') ? 2 + !below(s, 4) : 1;
    for (int tries = 0, others = below(s, 5); tries < 40; tries++) {
        const char *word;
        int length = choose(s, row->words, &word), bits = bits_of_word(word, length);
        if (length == 0 || (bits ? s->type_count == types : others-- <= 0))
            continue;
        if (bits && s->type_count++ < 2)
            s->bits[s->type_count - 1] = bits;
        s->repeats = length == 2 && strchr("vx", word[0]) ? word[1] - '0' : s->repeats;
        put(s, ".%.*s", length, word);
    }
}

static void put_value(statement *s, int bits, bool is_written)
{
    if (!below(s, 24))
        put_one_of(s, "_ %p0 !%p1 %h0 %r0 %x0 %q0 %tid.x %clock64 l l+8 s e g n f v in 0f7fc00000 1.5");
    else if (!is_written && bits > 1 && !below(s, 3))
        put_one_of(s, "0 1 2 4 8 16 31 32 64 -1 -1 -1 0xffff 0x55555555 0x80000000 0x1f1f");
    else
        put(s, "%%%c%d",
            bits == 1    ? 'p'
            : bits <= 16 ? 'h'
            : bits <= 32 ? 'r'
            : bits == 64 ? 'x'
                         : 'q',
            below(s, bits == 32 || bits == 64 ? 8
                     : bits == 128            ? 2
                                              : 4));
}

static void put_operand(statement *s, char letter, bool is_matrix)
{
    int bits = strchr("pq", letter)    ? 1
               : strchr("nux", letter) ? 32
               : strchr("UwW", letter) ? 64
                                       : s->bits[letter == 'b'];
    if (letter == 'm') {
        put_one_of(s, "[%x1 [%x2 [%x2 [%x3 [%x4 [%x5 [%r1 [s [m [m [e [g [n [l [v [in");
        put_one_of(s, "] ] ] ] ] +8] +16] +-16] +1] +1024]");
    } else if (letter == 'l' || letter == 't') {
        put_one_of(s, letter == 'l' ? "a b c" : "t");
    } else if (letter == 'c') {
        put_one_of(s, "(%x0), f, (%x1)|(v), f, (l)|f, (v)|(%x6), %x7, (%r1), t|(v), vprintf, (%x6, %x1)");
    } else if (strchr("ADL", letter) && (is_matrix || s->repeats > 1 || !below(s, 16))) {
        int count = s->repeats > 1 && below(s, 8) ? s->repeats : 1 << below(s, 4);
        for (int at = 0; at < count; at++) {
            put(s, at ? ", " : "{");
            put_value(s, is_matrix && bits < 32 ? 32 : bits, is_matrix || letter == 'D');
        }
        put(s, "}");
    } else {
        put_value(s, bits, strchr("dwnqD", letter));
    }
}

/* Half are from the tables that do more than compute. */
static const ptx_opcode *choose_row(statement *s)
{
    static const ptx_opcode *const stateful[] = {
        gh_ptx_load_opcodes, gh_ptx_atomic_opcodes,  gh_ptx_call_opcodes,
        gh_ptx_warp_opcodes, gh_ptx_barrier_opcodes, gh_ptx_mbarrier_opcodes,
        gh_ptx_copy_opcodes, gh_ptx_matrix_opcodes,  NULL};
    const ptx_opcode *const *tables = below(s, 2) ? stateful : gh_ptx_opcode_tables,
                            *table = gh_ptx_load_opcodes;
    for (int at = 0; tables[at]; at++)
        table = below(s, at + 1) ? table : tables[at];
    const ptx_opcode *row = table;
    for (int at = 0; table[at].name; at++)
        row = below(s, at + 1) ? row : table + at;
    return below(s, 6) ? row : gh_ptx_find_opcode("bra");
}

static void make_statement(statement *s)
{
    const ptx_opcode *row = choose_row(s);
    put_one_of(s, " | | |@%p1 |@!%p1 |@%p2 |@%p0 ");
    put(s, "%s", row->name);
    put_words(s, row);
    int count = 0;
    for (const char *letter = row->form; *letter && (*letter != '?' || below(s, 2)); letter++) {
        if (*letter == '|' && below(s, 2))
            put(s, "|%%p%d", below(s, 4));
        if (*letter == '?' || *letter == '|')
            continue;
        put(s, count++ ? ", " : " ");
        put_operand(s, *letter, strstr(row->words, "aligned"));
    }
    put(s, ";\n");
}

size_t LLVMFuzzerCustomMutator(char *text, size_t size_bytes, size_t room, unsigned seed)
{
    statement s = {.bits = {32, 32}, .seed = seed};
    if (!below(&s, 4))
        return LLVMFuzzerMutate(text, size_bytes, room);
    if (room >= sizeof skeleton && (!memmem(text, size_bytes, "\nc:", 3) || !below(&s, 32)))
        memcpy(text, skeleton, size_bytes = sizeof skeleton - 1);
    make_statement(&s);
    size_t place = 0;
    for (int at = 0, count = 0; at < (int)size_bytes; at++)
        place = text[at] == '\n' && !below(&s, ++count) ? (size_t)at + 1 : place;
    if (size_bytes + s.length > room)
        return LLVMFuzzerMutate(text, size_bytes, room);
    memmove(text + place + s.length, text + place, size_bytes - place);
    memcpy(text + place, s.text, s.length);
    return size_bytes + s.length;
}
