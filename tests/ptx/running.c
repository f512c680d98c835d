#include "tests/ptx/running.h"

#include "base/intern.h"

static gh_intern_table tested;

const char *text(const char *format, ...)
{
    static char *made[64];
    static size_t count;
    char *fresh;
    va_list values;
    va_start(values, format);
    assert_true(vasprintf(&fresh, format, values) >= 0);
    va_end(values);
    free(made[++count % COUNT(made)]);
    return made[count % COUNT(made)] = fresh;
}

uint64_t random_bits(void)
{
    static unsigned short state[3] = {1, 2, 3};
    uint64_t upper = (uint32_t)jrand48(state);
    return upper << 32 | (uint32_t)jrand48(state);
}

bool has(const char *opcode, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = opcode; (at = strstr(at, word)); at++)
        if ((at == opcode || at[-1] == '.') && (at[length] == '.' || !at[length]))
            return true;
    return false;
}

void note_tested(const char *opcode)
{
    assert_true(gh_intern(&tested, opcode, strlen(opcode)));
}

const char *tested_opcode(size_t number)
{
    return gh_intern_key(&tested, (uint32_t)number + 1);
}

void each_opcode(const char *pattern, void (*test)(const char *opcode, const void *context),
                 const void *context)
{
    const char *open = strchr(pattern, '{'), *close = strchr(pattern, '}');
    if (!open) {
        note_tested(pattern);
        test(pattern, context);
        return;
    }
    for (const char *at = open; at < close; at += 1 + strcspn(at + 1, ",}")) {
        char chosen[512];
        snprintf(chosen, sizeof chosen, "%.*s%.*s%s", (int)(open - pattern), pattern,
                 (int)strcspn(at + 1, ",}"), at + 1, close + 1);
        each_opcode(chosen, test, context);
    }
}

static void save_seed(const char *module)
{
    static int count;
    const char *folder = getenv("GPUHOST_PTX_SEEDS");
    FILE *file = folder && strlen(module) < 8192 ? fopen(text("%s/%05d.ptx", folder, count++), "w") : NULL;
    if (file) {
        fputs(module, file);
        fclose(file);
    }
}

static gh_status launch(const gh_ptx_kernel *kernel, job job)
{
    uint64_t addresses[] = {(uintptr_t)job.in, (uintptr_t)job.out};
    gh_ptx_memory tensors[] = {{addresses[0], job.in_bytes, 0, 0, "in"},
                               {addresses[1], job.out_bytes, 1, 0, "out"}};
    uint32_t block = job.threads > 1024 ? 256 : job.threads;
    assert_int_equal(job.threads % block, 0);
    gh_ptx_fault fault;
    return gh_ptx_run(kernel,
                      &(gh_ptx_launch){.grid = {job.threads / block, 1, 1},
                                       .block = {block, 1, 1},
                                       .shared_bytes = job.shared_bytes,
                                       .arguments = (void *[]){&addresses[0], &addresses[1]},
                                       .argument_count = 2,
                                       .arguments_end = addresses + 2,
                                       .reach = {tensors, 2},
                                       .interrupt_signal = job.interrupt_signal},
                      &fault);
}

gh_status try_module(const char *module, job job)
{
    save_seed(module);
    gh_ptx_module *read;
    const gh_ptx_kernel *kernel;
    GH_TRY(gh_ptx_module_read(module, strlen(module), "test.ptx", &read));
    gh_status status = gh_ptx_kernel_decode(read, "k", &kernel);
    if (status == GH_OK && job.threads > 0)
        status = launch(kernel, job);
    gh_ptx_module_destroy(read);
    return status;
}

const char *module_of(const char *declarations, const char *body, size_t in_stride, size_t out_stride)
{
    return text(HEADING "%s\n.entry k(.param .u64 in, .param .u64 out) {\n"
                        ".reg .pred %%p<40>; .reg .b16 %%h<40>; .reg .b32 %%r<40>, %%i; "
                        ".reg .b64 %%x<40>, %%in, %%out;\n"
                        "mov.u32 %%r0, %%ctaid.x; mov.u32 %%i, %%tid.x; mad.lo.u32 %%i, %%r0, 256, %%i;\n"
                        "ld.param.u64 %%in, [in]; mad.wide.u32 %%in, %%i, %zu, %%in; "
                        "ld.param.u64 %%out, [out]; mad.wide.u32 %%out, %%i, %zu, %%out;\n%s\n}\n",
                declarations, in_stride, out_stride, body);
}

uint64_t result_of(const char *declarations, const char *body)
{
    uint64_t result = 0xbad;
    assert_ok(try_module(module_of(declarations, text("%s\nst.u64 [%%out], %%x0;", body), 0, 0),
                         (job){.threads = 1, .out = &result, .out_bytes = sizeof result}));
    return result;
}

void assert_fails(gh_status status, gh_status expected, const char *part_of_message)
{
    if (status != expected || !strstr(gh_last_error(), part_of_message))
        fail_msg("expected status %d and \"%s\", got %d and \"%s\"", expected, part_of_message, status,
                 status == GH_OK ? "" : gh_last_error());
}
