/* The video instructions, against plain arithmetic on each part of a word. */
#include "tests/ptx/values.h"

static bool is(const form *f, const char *name)
{
    return strncmp(f->opcode, name, strlen(name)) == 0;
}

static __int128 operate(const form *f, __int128 a, __int128 b)
{
    int count = (int)(has(f->opcode, "wrap") ? b & 31 : b > 32 || b < 0 ? 32 : b);
    const char *tests = a < b ? "ne lt le" : a > b ? "ne gt ge" : "eq le ge";
    if (is(f, "vset"))
        return strstr(tests, (char[]){f->opcode[14], f->opcode[15], 0}) != NULL;
    return is(f, "vadd")       ? a + b
           : is(f, "vsub")     ? a - b
           : is(f, "vavrg")    ? (a + b) / 2 + (a + b) % 2
           : is(f, "vabsdiff") ? (a > b ? a - b : b - a)
           : is(f, "vmin")     ? (a < b ? a : b)
           : is(f, "vmax")     ? (a > b ? a : b)
           : is(f, "vshl")     ? a * ((__int128)1 << count)
                               : a >> count;
}

REFERENCE(video)
{
    char last = strchr(f->opcode, '.')[-1];
    int parts = last == '4' ? 4 : last == '2' ? 2 : 1, bits = 32 / parts;
    type left = {.bits = bits, .kind = f->inputs[0]->kind},
         right = {.bits = bits, .kind = f->inputs[1]->kind};
    uint64_t merged = 0, total = x[2];
    for (int shift = 0; shift < 32; shift += bits) {
        __int128 part = operate(f, value_of(x[0] >> shift, &left), value_of(x[1] >> shift, &right));
        part = has(f->opcode, "sat") ? clamp_to(part, bits, f->result->kind == 's') : part;
        merged |= low_bits((uint64_t)part, bits) << shift;
        total += (uint64_t)part;
    }
    return has(f->opcode, "add") ? total : merged;
}

#define SIGNS ".{u32.u32.u32,s32.s32.s32,u32.s32.u32,s32.u32.s32}"

static void on_bytes_and_halves(void **state)
{
    CHECK("{vadd,vsub,vavrg,vabsdiff,vmin,vmax}{2,4}" SIGNS "{,.sat,.add}", "T S R u32", video);
    CHECK("vset{2,4}.{u32.u32,s32.s32,u32.s32}.{eq,ne,lt,le,gt,ge}{,.add}", "u32 T S u32", video);
}

static void on_words(void **state)
{
    CHECK("{vadd,vsub,vabsdiff,vmin,vmax}" SIGNS "{,.sat}", "T S R", video);
    CHECK("{vadd,vsub,vabsdiff,vmin,vmax}" SIGNS ".add", "T S R u32", video);
    CHECK("{vshl,vshr}.{u32.u32,s32.s32}.u32.{clamp,wrap}", "T S count", video);
    CHECK("{vshl,vshr}.{u32.u32,s32.s32}.u32.{clamp,wrap}.add", "T S count u32", video);
}

int test_video(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_bytes_and_halves), cmocka_unit_test(on_words)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
