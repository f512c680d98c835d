#include "device/compiler.h"

#include "base/status.h"
#include "bindings/kernel.h"
#ifdef GH_CUDA_TOOLKIT
#include "device/cuda/driver.h"
#include "device/cuda/libraries.h"
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HEADERS = 64 };

static gh_nvrtc rtc;

#define NVRTC_SYMBOL(name, ...) {#name, offsetof(gh_nvrtc, name)},
const gh_symbol gh_nvrtc_symbols[] = {GH_NVRTC_FUNCTIONS(NVRTC_SYMBOL){0}};

static gh_status check(gh_nvrtc_result result)
{
    if (result == GH_NVRTC_SUCCESS)
        return GH_OK;
    bool is_logged = result == GH_NVRTC_COMPILATION_FAILED || result == GH_NVRTC_INVALID_OPTION;
    return gh_fail(is_logged ? GH_ERR_FORMAT : GH_ERR_DEVICE, "NVRTC failed: %s",
                   rtc.nvrtcGetErrorString(result));
}

static gh_status require_memory(const void *memory)
{
    return memory ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a compiled kernel");
}

gh_status gh_nvrtc_open(int32_t newest_major, int32_t oldest_major, gh_library *library)
{
    if (library->handle)
        return GH_OK;
    if (gh_library_find("nvrtc", newest_major, oldest_major, library) != GH_OK)
        return gh_library_advise("nvidia-cuda-nvrtc", newest_major);
    /* NVRTC opens this by its bare name, which only works from a folder that the loader knows. */
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.*", library->major);
    gh_library_open_beside(library, builtins);
    return GH_OK;
}

static gh_status open_library(const gh_library **library)
{
#ifdef GH_CUDA_TOOLKIT
    (void)gh_driver_load(); /* If there is a driver, its version decides which NVRTC fits. */
    return gh_nvrtc_load_any(library);
#else
    static gh_library found;
    *library = &found;
    return gh_nvrtc_open(GH_NEWEST_CUDA_MAJOR, GH_OLDEST_CUDA_MAJOR, &found);
#endif
}

gh_status gh_compiler_load(const char **path, int32_t *version)
{
    const gh_library *library;
    GH_TRY(open_library(&library));
    GH_TRY(gh_library_bind(library, gh_nvrtc_symbols, &rtc));
    int major, minor;
    GH_TRY(check(rtc.nvrtcVersion(&major, &minor)));
    *path = library->path;
    *version = 1000 * major + 10 * minor;
    return GH_OK;
}

static int count_of(const char *const *list)
{
    int count = 0;
    while (list[count])
        count++;
    return count;
}

static gh_status compile(gh_nvrtc_program program, const gh_compiler_input *input, gh_compiler_output *output)
{
    for (int i = 0; input->names[i]; i++)
        GH_TRY(check(rtc.nvrtcAddNameExpression(program, input->names[i])));
    gh_nvrtc_result result = rtc.nvrtcCompileProgram(program, count_of(input->options), input->options);

    size_t size_bytes;
    GH_TRY(check(rtc.nvrtcGetProgramLogSize(program, &size_bytes)));
    GH_TRY(require_memory(output->log = calloc(1, size_bytes + 1)));
    GH_TRY(check(rtc.nvrtcGetProgramLog(program, output->log)));
    GH_TRY(check(result));

    GH_TRY(check(rtc.nvrtcGetCUBINSize(program, &size_bytes)));
    GH_TRY(require_memory(output->cubin = malloc(size_bytes + 1)));
    GH_TRY(check(rtc.nvrtcGetCUBIN(program, output->cubin)));
    output->cubin_bytes = (int64_t)size_bytes;
    GH_TRY(check(rtc.nvrtcGetPTXSize(program, &size_bytes)));
    GH_TRY(require_memory(output->ptx = calloc(1, size_bytes + 1)));
    GH_TRY(check(rtc.nvrtcGetPTX(program, output->ptx)));
    for (int i = 0; input->names[i]; i++) {
        const char *symbol;
        GH_TRY(check(rtc.nvrtcGetLoweredName(program, input->names[i], &symbol)));
        GH_TRY(require_memory(output->symbols[i] = strdup(symbol)));
    }
    return GH_OK;
}

gh_status gh_compiler_run(const gh_compiler_input *input, gh_compiler_output *output)
{
    *output = (gh_compiler_output){0};
    int header_count = count_of(input->headers);
    if (!rtc.nvrtcGetLoweredName)
        return gh_fail(GH_ERR_STATE, "NVRTC has not been loaded");
    if (header_count > MAX_HEADERS || count_of(input->names) > 2)
        return gh_fail(GH_ERR_ARGUMENT, "a compilation takes at most %d headers and 2 names", MAX_HEADERS);
    const char *headers[MAX_HEADERS];
    for (int i = 0; i < MAX_HEADERS; i++)
        headers[i] = input->header_text;
    gh_nvrtc_program program;
    GH_TRY(check(
        rtc.nvrtcCreateProgram(&program, input->source, "gh.kernel", header_count, headers, input->headers)));
    gh_status status = compile(program, input, output);
    rtc.nvrtcDestroyProgram(&program);
    return status;
}

void gh_compiler_output_clear(gh_compiler_output *output)
{
    free(output->log);
    free(output->cubin);
    free(output->ptx);
    free(output->symbols[0]);
    free(output->symbols[1]);
    *output = (gh_compiler_output){0};
}
