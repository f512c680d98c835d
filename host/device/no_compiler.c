/* What a build without the toolkit has in place of cuda/compiler.c. */
#include "base/status.h"
#include "bindings/kernel.h"

#include <stddef.h>

#ifndef GH_CUDA_TOOLKIT
gh_status gh_compiler_load(const char **path, int32_t *version)
{
    return gh_fail(GH_ERR_DEVICE,
                   "this build cannot compile for a GPU; build gpuhost where the CUDA toolkit is");
}

gh_status gh_compiler_run(const gh_compiler_input *input, gh_compiler_output *output)
{
    return gh_compiler_load(NULL, NULL);
}

void gh_compiler_output_clear(gh_compiler_output *output) {}
#endif
