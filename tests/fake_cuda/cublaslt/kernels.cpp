#include "kernels.h"

#include "tests/fake_cuda/library_common/dense_product.h"
#include "tests/fake_cuda/library_common/kernel.h"

namespace fake_cublaslt {
namespace {

Values load_factor(const StridedArray &matrix, Format multiplied_as)
{
    Values values = matrix.load();
    if (multiplied_as != matrix.format)
        round_to(multiplied_as, values.data(), values.size());
    return values;
}

// One batch's op(A) * op(B), column by column, over a range of k.
Values multiply(const Problem &problem, int64_t batch, int64_t first, int64_t depth)
{
    const Values a = load_factor(problem.a.slice(0, batch, 1).slice(1, first, depth), problem.multiplied_as);
    const Values b = load_factor(problem.b.slice(0, batch, 1).slice(2, first, depth), problem.multiplied_as);
    Values product(problem.n * problem.m);
    dense_product(problem.n, problem.m, depth, b.data(), a.data(), product.data());
    return product;
}

void add_scaled(Values &sums, float scale, const StridedArray &matrix)
{
    const Values terms = matrix.load();
    for (size_t i = 0; i < sums.size(); i++)
        sums[i] += scale * terms[i];
}

void store_with_epilogue(const Call &call, int64_t batch, Values product)
{
    const Problem &problem = call.problem;
    for (float &value : product)
        value *= call.alpha;
    if (call.beta != 0)
        add_scaled(product, call.beta, problem.c.slice(0, batch, 1));
    if (problem.has_bias)
        add_scaled(product, 1, problem.bias.slice(0, batch, 1));
    problem.d.slice(0, batch, 1).store(product.data());
}

// The workspace as [batch, split, element].
StridedArray partial_sums(const Call &call)
{
    const Shape dims = {call.problem.batches, call.algo.splits, call.problem.n * call.problem.m};
    return {call.workspace, call.algo.partial_format, dims, packed_strides(dims)};
}

void run_whole(const Call &call)
{
    for (int64_t batch = 0; batch < call.problem.batches; batch++)
        store_with_epilogue(call, batch, multiply(call.problem, batch, 0, call.problem.k));
}

void run_splits(const Call &call)
{
    const int64_t k = call.problem.k, splits = call.algo.splits;
    for (int64_t batch = 0; batch < call.problem.batches; batch++)
        for (int64_t split = 0; split < splits; split++) {
            const int64_t first = k * split / splits, end = k * (split + 1) / splits;
            const Values product = multiply(call.problem, batch, first, end - first);
            partial_sums(call).slice(0, batch, 1).slice(1, split, 1).store(product.data());
        }
}

void run_reduction(const Call &call)
{
    for (int64_t batch = 0; batch < call.problem.batches; batch++) {
        Values sums(call.problem.n * call.problem.m);
        for (int64_t split = 0; split < call.algo.splits; split++) {
            add_scaled(sums, 1, partial_sums(call).slice(0, batch, 1).slice(1, split, 1));
            round_to(call.algo.partial_format, sums.data(), sums.size());
        }
        store_with_epilogue(call, batch, std::move(sums));
    }
}

} // namespace

void launch_kernels(const Call &call, CUstream stream)
{
    const Problem &problem = call.problem;
    std::vector<StridedArray> touched = {problem.a, problem.b, problem.d};
    if (call.beta != 0)
        touched.push_back(problem.c);
    if (problem.has_bias)
        touched.push_back(problem.bias);
    if (call.algo.splits > 1)
        touched.push_back(partial_sums(call));

    const int64_t tiles = (problem.m + 127) / 128 * ((problem.n + 127) / 128) * problem.batches;
    const auto queue = [&](const char *prefix, int64_t blocks, void (*run)(const Call &)) {
        launch(stream, {"cublaslt", prefix + problem.variant, blocks, touched, [call, run] { run(call); }},
               CUBLAS_STATUS_EXECUTION_FAILED);
    };
    if (call.algo.splits == 1) {
        queue("gemm_", tiles, run_whole);
    } else {
        queue("gemm_splitk_", tiles * call.algo.splits, run_splits);
        queue("splitk_reduce_", tiles, run_reduction);
    }
}

} // namespace fake_cublaslt
