/* Each limit of ptx.h: what is at it works, and what is past it gives a clear error. */
#include "tests/ptx/running.h"

#define KERNEL HEADING ".entry k(.param .u64 in, .param .u64 out)"

/* `format` takes each number from 0, once or not at all. The text lasts until the next call. */
static const char *repeated(const char *start, const char *format, int count, const char *end)
{
    static char *made;
    size_t length;
    free(made);
    FILE *file = open_memstream(&made, &length);
    fputs(start, file);
    for (int at = 0, is_plain = !strchr(format, '%'); at < count; at++)
        if (is_plain)
            fputs(format, file);
        else
            fprintf(file, format, at);
    fputs(end, file);
    fclose(file);
    return made;
}

/* `module` makes the text for a size. It runs in one thread if `runs`. */
static void check_limit(const char *(*module)(int size), int most, bool runs, const char *message)
{
    job one = {.threads = runs};
    assert_ok(try_module(module(most), one));
    gh_status status = try_module(module(most + 1), one);
    assert_fails(status, status == GH_ERR_ARGUMENT ? status : GH_ERR_FORMAT, message);
}

#define LIMIT(name, module, most, runs, message)                                                             \
    static const char *name##_module(int size)                                                               \
    {                                                                                                        \
        return module;                                                                                       \
    }                                                                                                        \
    static void name(void **state)                                                                           \
    {                                                                                                        \
        check_limit(name##_module, most, runs, message);                                                     \
    }

/* The return at a function's end counts too. */
LIMIT(instructions, repeated(KERNEL "{", "ret;", size - 1, "}"), GH_PTX_MAX_INSTRUCTIONS, true,
      "more than 1048576 instructions")
/* The executor's own registers take 640 bytes, and each of these 256. */
LIMIT(registers, repeated(KERNEL "{ .reg .b64 r<999999>;", "mov.u64 r%d, 0;", size, "}"),
      (GH_PTX_MAX_REGISTER_BYTES - 640) / 256, true, "registers take more than 33554432 bytes")
LIMIT(constants, repeated(KERNEL "{ .reg .b64 r;", "mov.u64 r, %d;", size, "}"), GH_PTX_MAX_CONSTANTS, true,
      "more than 131072 different constants")
/* The kernel, its two parameters and r are names too. */
LIMIT(names, repeated(KERNEL "{ .reg .b32 r", ",r", size - 3, ";}"), GH_PTX_MAX_NAMES, false,
      "more than 4194304 names")
LIMIT(scopes,
      text(KERNEL "%s%.*s", repeated("", "{", size, ""), size,
           "}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}"),
      GH_PTX_MAX_NESTING, true, "nested more than 64 deep")
LIMIT(expressions, repeated(KERNEL "{ .reg .b32 r; mov.b32 r, ", "~", size, "1; }"), GH_PTX_MAX_NESTING, true,
      "nested more than 64 deep")
LIMIT(variables, text(KERNEL "{} .global .b8 a[%d], b[%d];", size / 2, size - size / 2),
      GH_PTX_MAX_VARIABLE_BYTES, true, "more than 1073741824 bytes")
LIMIT(parameters, text(HEADING ".entry k(.param .b8 a[%d]) {}", size), GH_PTX_MAX_PARAMETER_BYTES, false,
      "more than 32764 bytes of parameters")
LIMIT(shared_memory, text(KERNEL "{ .shared .b8 s[%d]; st.shared.b8 [s+%d], 1; }", size, size - 1),
      GH_PTX_MAX_SHARED_BYTES, true, "more than 232448 bytes of shared memory")
LIMIT(local_memory, text(KERNEL "{ .local .b8 l[%d]; st.local.b8 [l+%d], 1; }", size, size - 1),
      GH_PTX_MAX_LOCAL_BYTES, true, "more than 524288 bytes of local memory")

#define RECURSION                                                                                            \
    KERNEL "{ call f, (%d); } .func f(.reg .b32 n) { .local .b8 l[%d]; .reg .pred p; sub.u32 n, n, 1;"       \
           "setp.ne.u32 p, n, 0; @p call f, (n); }"

LIMIT(call_depth, text(RECURSION, size, 1), GH_PTX_MAX_CALL_DEPTH, true, "overflows: it is 1024 calls deep")
/* A frame has each lane's local memory, and a little for its registers. */
LIMIT(stack, text(RECURSION, size, GH_PTX_MAX_LOCAL_BYTES),
      GH_PTX_MAX_STACK_BYTES / (32 * GH_PTX_MAX_LOCAL_BYTES) - 1, true, "overflows: it is 63 calls deep")

static void text_size(void **state)
{
    char *zeros = calloc(1, GH_PTX_MAX_TEXT_BYTES + 1);
    gh_ptx_module *module;
    assert_non_null(zeros);
    assert_ok(gh_ptx_module_read(zeros, GH_PTX_MAX_TEXT_BYTES, "big.ptx", &module));
    gh_ptx_module_destroy(module);
    assert_fails(gh_ptx_module_read(zeros, GH_PTX_MAX_TEXT_BYTES + 1, "big.ptx", &module), GH_ERR_FORMAT,
                 "big.ptx has more than 268435456 bytes");
    free(zeros);
}

/* Each use of this list adds its 1024 targets, and the index. */
static void operands(void **state)
{
    char *start = strdup(repeated(KERNEL "{ .reg .b32 r; list: .branchtargets a", ",a", 1022, "; a:"));
    assert_fails(
        try_module(repeated(start, "brx.idx r, list;", GH_PTX_MAX_OPERANDS / 1024 + 1, "}"), (job){0}),
        GH_ERR_FORMAT, "more than 4194304 operands");
    free(start);
}

static const char *spelling(int number)
{
    static const char *const hints[] = {".ca", ".cg", ".cs", ".lu"};
    static char word[64];
    for (int at = 0; at < 8; at++)
        memcpy(word + 3 * at, hints[number >> 2 * at & 3], 3);
    return word;
}

/* The return at the end is one of them. */
static const char *opcodes_module(int size)
{
    static char module[1 << 20];
    int length = snprintf(module, sizeof module, KERNEL "{ .reg .b64 r;");
    for (int at = 1; at < size; at++)
        length += snprintf(module + length, sizeof module - length, "ld%s.u64 r, [r];", spelling(at));
    snprintf(module + length, sizeof module - length, "}");
    return module;
}

static void opcodes(void **state)
{
    check_limit(opcodes_module, GH_PTX_MAX_OPCODES, false, "more than 8192 different opcodes");
}

static void shape_of_a_launch(void **state)
{
    const char *source = KERNEL "{}";
    gh_ptx_module *module;
    const gh_ptx_kernel *kernel;
    gh_ptx_fault fault;
    uint64_t nothing = 0;
    assert_ok(gh_ptx_module_read(source, strlen(source), "test.ptx", &module));
    assert_ok(gh_ptx_kernel_decode(module, "k", &kernel));
    gh_ptx_launch launch = {{1, 1, 1},
                            {GH_PTX_MAX_BLOCK_THREADS, 1, 1},
                            GH_PTX_MAX_SHARED_BYTES,
                            (void *[]){&nothing, &nothing},
                            2,
                            &nothing + 1};
    assert_ok(gh_ptx_run(kernel, &launch, &fault));
    launch.shared_bytes++;
    assert_fails(gh_ptx_run(kernel, &launch, &fault), GH_ERR_ARGUMENT,
                 "at most 232448 bytes of shared memory");
    launch.block[0]++;
    assert_fails(gh_ptx_run(kernel, &launch, &fault), GH_ERR_ARGUMENT, "1 to 1024 threads, got 1025");
    gh_ptx_module_destroy(module);
}

int test_limits(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_size),        cmocka_unit_test(instructions), cmocka_unit_test(registers),
        cmocka_unit_test(constants),        cmocka_unit_test(names),        cmocka_unit_test(operands),
        cmocka_unit_test(opcodes),          cmocka_unit_test(scopes),       cmocka_unit_test(expressions),
        cmocka_unit_test(variables),        cmocka_unit_test(parameters),   cmocka_unit_test(shared_memory),
        cmocka_unit_test(local_memory),     cmocka_unit_test(call_depth),   cmocka_unit_test(stack),
        cmocka_unit_test(shape_of_a_launch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
