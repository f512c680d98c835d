/* Which line of the user's source an instruction comes from. */
#include "device/ptx/decoder.h"

/* How the headers of the toolkit and of CUTLASS begin, after "include/". */
// clang-format off
static const char *const toolkit_headers[] = {
    "cccl/", "cub/", "thrust/", "cuda/", "crt/", "nv/", "c++/", "cute/", "cutlass/", "cooperative_groups",
    "cuda_fp", "cuda_bf", "cuda_pipeline", "cuda_awbarrier", "cuda_device", "curand", "cuComplex", "sm_",
    "device_atomic", "device_double", "device_functions", "math_functions", "vector_functions", "texture_",
    "surface_"};
// clang-format on

static bool is_library_file(const char *path)
{
    static const char built_in[] = "host/device/";
    for (const char *at = path; (at = strstr(at, "include/")); at++)
        for (size_t i = 0; i < sizeof toolkit_headers / sizeof *toolkit_headers; i++)
            if (strncmp(at + strlen("include/"), toolkit_headers[i], strlen(toolkit_headers[i])) == 0)
                return true;
    if (strncmp(path, built_in, strlen(built_in)) == 0) /* The built-in kernels' headers are their library. */
        return strcmp(path + strlen(path) - strlen(".cu"), ".cu") != 0;
    return strstr(path, "/triton/language/") || strstr(path, "__nv_nvrtc_builtin");
}

ptx_file gh_ptx_file_at(const char *path)
{
    return (ptx_file){path, is_library_file(path)};
}

typedef struct position {
    uint64_t file, line, column;
} position;

static position take_position(ptx_reader *r)
{
    position at;
    at.file = gh_ptx_take_count(r, UINT32_MAX, "a file's number");
    at.line = gh_ptx_take_count(r, INT32_MAX, "a line's number");
    at.column = gh_ptx_take_count(r, UINT32_MAX, "a column's number");
    return at;
}

/* Its file's index from 1 and its line in one number, or 0 if it has none. */
static uint64_t packed(const ptx_decoder *d, position at)
{
    uint64_t index = gh_intern_find(&d->r.module->file_numbers, &at.file, sizeof at.file);
    return index && at.line ? index << 32 | at.line : 0;
}

static uint64_t *users_line_of(ptx_decoder *d, position at)
{
    return gh_ptx_map_at(d, &d->inlined_lines, at.file, at.line << 32 | at.column);
}

static uint64_t *outer_line_of(ptx_decoder *d, position at)
{
    return gh_ptx_map_at(d, &d->inlined_lines, ~at.file, at.line << 32 | at.column);
}

static gh_ptx_line unpacked(const ptx_decoder *d, uint64_t line)
{
    return (gh_ptx_line){d->r.module->files.items[(line >> 32) - 1].path, (int32_t)(line & UINT32_MAX)};
}

/* .loc FILE LINE COLUMN [, function_name LABEL, inlined_at FILE LINE COLUMN]. A caller's .loc comes first. */
void gh_ptx_read_location(ptx_decoder *d)
{
    ptx_reader *r = &d->r;
    const ptx_file *files = r->module->files.items;
    position at = take_position(r);
    uint64_t line = packed(d, at), callers_line = 0, outer_line = line;
    while (gh_ptx_accept(r, ",")) {
        if (gh_ptx_accept(r, "inlined_at")) {
            position caller = take_position(r);
            callers_line = *users_line_of(d, caller);
            callers_line = callers_line ? callers_line : packed(d, caller);
            outer_line = *outer_line_of(d, caller);
            outer_line = outer_line ? outer_line : callers_line;
        } else {
            gh_ptx_expect(r, "function_name");
            gh_ptx_take(r);
            gh_ptx_take_displacement(r);
        }
    }
    if (callers_line && (!line || files[(line >> 32) - 1].is_library))
        line = callers_line;
    if (line) { /* Code of no line in particular stays with the line before it. */
        *users_line_of(d, at) = line;
        *outer_line_of(d, at) = outer_line = outer_line ? outer_line : line;
        r->source = unpacked(d, line);
        d->outer_source = unpacked(d, outer_line);
    }
}

uint32_t gh_ptx_line_number(ptx_decoder *d, gh_ptx_line source)
{
    gh_ptx_line line = source.file ? source : (gh_ptx_line){d->r.module->path, (int32_t)d->r.token.line};
    uint64_t *number = gh_ptx_map_at(d, &d->line_numbers, (uintptr_t)line.file, (uint64_t)line.number);
    if (!*number) {
        APPEND(&d->r, d->kernel->lines, line);
        *number = d->kernel->lines.count;
    }
    return (uint32_t)*number - 1;
}
