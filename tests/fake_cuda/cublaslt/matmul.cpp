// cublasLtMatmul: the rules that depend on pointers, the algo and the workspace.
#include "kernels.h"

#include <cinttypes>
#include <cstring>

using namespace fake_cublaslt;

namespace {

float host_scalar(const char *name, const void *pointer)
{
    if (!pointer || fake_is_device_range(pointer, 1))
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%s at %p is not in host memory", name, pointer);
    return *static_cast<const float *>(pointer);
}

Algo algo_for(const Problem &problem, const cublasLtMatmulAlgo_t *given, size_t workspace_bytes)
{
    if (!given) {
        Preference defaults;
        defaults.max_workspace_bytes = workspace_bytes;
        const std::vector<Algo> algos = algos_for(problem, defaults);
        if (algos.empty())
            refuse(CUBLAS_STATUS_NOT_SUPPORTED, "no algo was given, and the heuristic has none");
        return algos.front();
    }
    Algo algo;
    std::memcpy(&algo, given, sizeof algo);
    if (algo.fingerprint != problem.fingerprint)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the heuristic did not give this algo for these descriptors");
    return algo;
}

void check_operand(const char *name, const StridedArray &array, uint32_t promised_alignment_bytes)
{
    const void *start = array.start;
    if (!array.is_on_device())
        refuse(CUBLAS_STATUS_INVALID_VALUE,
               "%s, %" PRId64 " bytes at %p, is not within one device allocation", name, array.span_bytes(),
               start);
    if (!array.is_aligned_to(size_bytes_of(array.format)))
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "%s at %p is not aligned to its elements", name, start);
    if (!array.is_aligned_to(promised_alignment_bytes))
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "%s is at %p, but the algo was chosen for an alignment of %u",
               name, start, promised_alignment_bytes);
}

// The operands that are read, all of them checked.
std::vector<const StridedArray *> checked_inputs(const Call &call)
{
    const Problem &problem = call.problem;
    std::vector<const StridedArray *> inputs = {&problem.a, &problem.b};
    check_operand("A", problem.a, call.algo.alignment_bytes[0]);
    check_operand("B", problem.b, call.algo.alignment_bytes[1]);
    if (call.beta != 0) {
        check_operand("C", problem.c, call.algo.alignment_bytes[2]);
        inputs.push_back(&problem.c);
    }
    if (problem.has_bias) {
        check_operand("the bias", problem.bias, call.algo.bias_alignment_bytes);
        inputs.push_back(&problem.bias);
    }
    return inputs;
}

void check_output(const Call &call, const std::vector<const StridedArray *> &inputs)
{
    const StridedArray &c = call.problem.c, &d = call.problem.d;
    check_operand("D", d, call.algo.alignment_bytes[3]);
    if (d.overlaps_itself())
        refuse(CUBLAS_STATUS_INVALID_VALUE, "the matrices of D overlap one another");
    const bool is_in_place = c.start == d.start && c.strides == d.strides;
    for (const StridedArray *input : inputs)
        if (!(input == &c && is_in_place) && d.overlaps(*input))
            refuse(CUBLAS_STATUS_INVALID_VALUE, "D overlaps the input at %p",
                   static_cast<void *>(input->start));
}

// An algo may use all that it is given, so all of it must be free for that.
void check_workspace(const Call &call, size_t size_bytes, std::vector<const StridedArray *> operands)
{
    if (size_bytes < call.algo.workspace_bytes)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "the algo needs a workspace of %" PRIu64 " bytes, got %zu",
               call.algo.workspace_bytes, size_bytes);
    if (size_bytes == 0)
        return;
    const StridedArray workspace = StridedArray::of_bytes(call.workspace, size_bytes);
    if (!workspace.is_on_device() || !workspace.is_aligned_to(256))
        refuse(CUBLAS_STATUS_INVALID_VALUE,
               "the workspace, %zu bytes at %p, must be within one device allocation and 256-byte aligned",
               size_bytes, static_cast<void *>(call.workspace));
    operands.push_back(&call.problem.d);
    for (const StridedArray *operand : operands)
        if (workspace.overlaps(*operand))
            refuse(CUBLAS_STATUS_INVALID_VALUE, "the workspace overlaps the operand at %p",
                   static_cast<void *>(operand->start));
}

char *as_bytes(const void *pointer)
{
    return static_cast<char *>(const_cast<void *>(pointer));
}

} // namespace

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algo, void *workspace, size_t workspace_bytes,
                              cudaStream_t stream)
{
    return answer(__func__, [&] {
        check_handle(handle);
        Problem problem = problem_of(contents_of(operation), contents_of(a_layout), contents_of(b_layout),
                                     contents_of(c_layout), contents_of(d_layout));
        problem.a.start = as_bytes(a);
        problem.b.start = as_bytes(b);
        problem.c.start = as_bytes(c);
        problem.d.start = as_bytes(d);
        const Call call = {problem, algo_for(problem, algo, workspace_bytes), host_scalar("alpha", alpha),
                           host_scalar("beta", beta), as_bytes(workspace)};
        const std::vector<const StridedArray *> inputs = checked_inputs(call);
        check_output(call, inputs);
        check_workspace(call, workspace_bytes, inputs);
        launch_kernels(call, stream);
    });
}
