#include "device/cpu/functions.h"

#include "base/status.h"
#include "device/cpu/cpu.h"

#include <stdlib.h>
#include <string.h>

struct gh_backend_function {
    gh_ptx_module *module;
    const gh_ptx_kernel *kernel;
    gh_ptx_counts *counts; /* for each of its lines */
    gh_line_counts *counted_lines;
    int32_t counted_line_count;
};

static gh_status load(gh_backend_function *function, const gh_function_spec *spec)
{
    GH_TRY(gh_ptx_module_read(spec->ptx, (size_t)spec->ptx_bytes, spec->path, &function->module));
    GH_TRY(gh_ptx_kernel_decode(function->module, spec->symbol, &function->kernel));
    int32_t line_count;
    gh_ptx_kernel_lines(function->kernel, &line_count);
    function->counts = calloc((size_t)line_count, sizeof *function->counts);
    function->counted_lines = calloc((size_t)line_count, sizeof *function->counted_lines);
    return function->counts && function->counted_lines
               ? GH_OK
               : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a kernel");
}

gh_status gh_cpu_function_load(gh_backend_state *state, const gh_function_spec *spec,
                               gh_backend_function **out)
{
    gh_backend_function *function = calloc(1, sizeof *function);
    if (!function)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a kernel");
    gh_status status = load(function, spec);
    if (status == GH_OK)
        *out = function;
    else
        gh_cpu_function_unload(state, function);
    return status;
}

void gh_cpu_function_unload(gh_backend_state *state, gh_backend_function *function)
{
    gh_ptx_module_destroy(function->module);
    free(function->counts);
    free(function->counted_lines);
    free(function);
}

static void keep_counts(gh_backend_function *function)
{
    int32_t line_count;
    const gh_ptx_line *lines = gh_ptx_kernel_lines(function->kernel, &line_count);
    function->counted_line_count = 0;
    for (int32_t at = 0; at < line_count; at++) {
        const gh_ptx_counts *counts = &function->counts[at];
        if (counts->instructions > 0)
            function->counted_lines[function->counted_line_count++] =
                (gh_line_counts){.file = gh_name_intern(lines[at].file),
                                 .line = lines[at].number,
                                 .instructions = counts->instructions,
                                 .sectors = counts->sectors,
                                 .ideal_sectors = counts->ideal_sectors,
                                 .wavefronts = counts->wavefronts,
                                 .ideal_wavefronts = counts->ideal_wavefronts,
                                 .divergent_branches = counts->divergent_branches};
    }
}

gh_status gh_cpu_function_launch(gh_backend_state *state, gh_backend_stream *stream,
                                 const gh_function_launch *launch, gh_backend_node **node)
{
    gh_backend_function *function = launch->function;
    gh_ptx_launch run = {.shared_bytes = launch->shape.shared_bytes,
                         .arguments = launch->arguments,
                         .argument_count = launch->argument_count,
                         .arguments_end = launch->arguments_end,
                         .reach = launch->reach,
                         .interrupt_signal = gh_interrupt_signal,
                         .threads = gh_cpu_info(state)->threads,
                         .sample_blocks = launch->sample_blocks,
                         .counts = launch->is_counted ? function->counts : NULL};
    memcpy(run.grid, launch->shape.grid, sizeof run.grid);
    memcpy(run.block, launch->shape.block, sizeof run.block);
    gh_ptx_fault fault;
    GH_TRY(gh_ptx_run(function->kernel, &run, &fault));
    if (launch->is_counted)
        keep_counts(function);
    return GH_OK;
}

gh_status gh_cpu_function_variable(gh_backend_state *state, gh_backend_function *function, const char *symbol,
                                   void **memory, size_t *size_bytes)
{
    if (!gh_ptx_variable_find(function->module, symbol, memory, size_bytes))
        *memory = NULL;
    return GH_OK;
}

const gh_line_counts *gh_cpu_function_counts(const gh_backend_function *function, int32_t *count)
{
    *count = function->counted_line_count;
    return function->counted_lines;
}
