/* The unwinder and the symbols without Lua, as a traced program's threads would use them. */
#include "testing.h"

#include "store/lua_names.h"
#include "trace/symbols.h"
#include "trace/unwind.h"

#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>

enum { THREADS = 4 };

typedef struct taken {
    gh_stack_id stack;
    int inner_line, outer_line;
} taken;

static inline __attribute__((always_inline)) void inner(taken *result)
{
    result->stack = gh_unwind(), result->inner_line = __LINE__;
}

static __attribute__((noinline)) void *outer(void *result)
{
    inner(result), ((taken *)result)->outer_line = __LINE__;
    return NULL;
}

static gh_frame outermost(gh_stack_id stack, size_t *count)
{
    const gh_frame *frames = gh_stack_frames(stack, count);
    assert_true(*count > 0);
    return frames[*count - 1];
}

static void threads_share_one_whole_stack_with_its_inlined_frames(void **state)
{
    pthread_t threads[THREADS];
    taken results[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, outer, &results[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(results[i].stack, results[0].stack);
    }
    size_t count;
    assert_int_equal(outermost(results[0].stack, &count).kind, GH_FRAME_NATIVE);

    gh_symbols symbols = {0};
    gh_frame named[4];
    assert_int_equal(gh_symbols_resolve(&symbols, gh_stack_frames(results[0].stack, &count), named, 4), 2);
    assert_string_equal(gh_name_text(named[0].function), "inner");
    assert_string_equal(gh_name_text(named[1].function), "outer");
    assert_string_equal(gh_name_text(named[1].file), "tests/c/unwind_test.c");
    assert_int_equal(named[0].line, results[0].inner_line);
    assert_int_equal(named[1].line, results[0].outer_line);
    assert_true(named[0].is_inlined && !named[1].is_inlined);

    gh_frame lost = {.module = gh_name_intern("/no/such/library.so"), .address = 16};
    assert_int_equal(gh_symbols_resolve(&symbols, &lost, named, 4), 1);
    assert_memory_equal(&named[0], &lost, sizeof lost);
    gh_symbols_clear(&symbols);
}

static void generated_code_is_a_gap(void **state)
{
    static const unsigned char calls_second[] = {0x50, 0xff, 0xd6, 0x59,
                                                 0xc3}; /* push, call *%rsi, pop, ret */
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(code != MAP_FAILED);
    memcpy(code, calls_second, sizeof calls_second);
    assert_int_equal(mprotect(code, 4096, PROT_READ | PROT_EXEC), 0);
    taken result;
    ((void (*)(taken *, void *(*)(void *)))code)(&result, outer);
    munmap(code, 4096);
    size_t count;
    assert_int_equal(outermost(result.stack, &count).kind, GH_FRAME_GAP);
    assert_int_equal(count, 2);
}

static __attribute__((noinline)) void descend(int levels, taken *result)
{
    if (levels == 0)
        outer(result);
    else
        descend(levels - 1, result);
    __asm__ volatile(""); /* Keeps the call from becoming a jump. */
}

static void a_stack_that_is_too_deep_ends_in_a_gap(void **state)
{
    taken result;
    descend(2 * GH_MAX_NATIVE_FRAMES, &result);
    size_t count;
    assert_int_equal(outermost(result.stack, &count).kind, GH_FRAME_GAP);
    assert_int_equal(count, GH_MAX_NATIVE_FRAMES);
}

static void lua_functions_are_named_by_their_definitions(void **state)
{
    const char *source = "function Block:forward(x) -- a function\r\n"
                         "local function my_function (x)\r"
                         "\r"
                         "  work.fwd = function()\n"
                         "gh.range('a', function()\n"
                         "local function a() return function() end end\n"
                         "t[1] = function()";
    const char *expected[] = {"Block:forward", "my_function", "", "work.fwd", "", "", "", "", ""};
    for (int line = 1; line <= 9; line++)
        assert_string_equal(gh_name_text(gh_lua_function_name(source, line)), expected[line - 1]);
}

int main(void)
{
    /* With this program in the home folder, its module's name starts with ~. */
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program) || setenv("HOME", dirname(program), 1) != 0)
        return 1;
    gh_unwind_enable(true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_one_whole_stack_with_its_inlined_frames),
        cmocka_unit_test(generated_code_is_a_gap),
        cmocka_unit_test(a_stack_that_is_too_deep_ends_in_a_gap),
        cmocka_unit_test(lua_functions_are_named_by_their_definitions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
