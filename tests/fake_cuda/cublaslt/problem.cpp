#include "problem.h"

#include <cinttypes>

namespace fake_cublaslt {
namespace {

Format format_of(char name, uint32_t type)
{
    switch (type) {
    case CUDA_R_32F:
        return Format::f32;
    case CUDA_R_16BF:
        return Format::bf16;
    case CUDA_R_16F:
        return Format::f16;
    default:
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "%c has type %u; the fake has f32, bf16 and f16", name, type);
    }
}

void check_layout(char name, const Layout &layout)
{
    if (layout.order != CUBLASLT_ORDER_COL && layout.order != CUBLASLT_ORDER_ROW)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "%c has order %d, which is for integers", name, layout.order);
    if (layout.rows == 0 || layout.cols == 0 || layout.batch_count <= 0)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%c is empty: %d matrices of %" PRIu64 " x %" PRIu64, name,
               layout.batch_count, layout.rows, layout.cols);
    if (layout.rows > INT32_MAX || layout.cols > INT32_MAX || layout.batch_stride < 0)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "%c has a size beyond int32_t or a negative batch stride", name);
    if (layout.batch_count > 65535) // A grid's z axis ends there, and with it some real algorithms.
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "%c has %d matrices, over 65535", name, layout.batch_count);
    const int64_t least_ld = layout.order == CUBLASLT_ORDER_COL ? layout.rows : layout.cols;
    const bool is_broadcast = name == 'C' && layout.ld == 0; // The documents allow this of C alone.
    if (layout.ld < least_ld && !is_broadcast)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%c has ld %" PRId64 ", below %" PRId64, name, layout.ld,
               least_ld);
}

StridedArray array_of(char name, const Layout &layout, int32_t transpose)
{
    check_layout(name, layout);
    if (transpose != CUBLAS_OP_N && transpose != CUBLAS_OP_T && transpose != CUBLAS_OP_C)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%d is no operation on %c", transpose, name);
    StridedArray array{
        nullptr,
        format_of(name, layout.type),
        {layout.batch_count, static_cast<int64_t>(layout.cols), static_cast<int64_t>(layout.rows)},
        {layout.batch_stride, layout.ld, 1}};
    if (transpose != CUBLAS_OP_N)
        std::swap(array.dims[1], array.dims[2]);
    if ((transpose != CUBLAS_OP_N) != (layout.order == CUBLASLT_ORDER_ROW))
        std::swap(array.strides[1], array.strides[2]);
    return array;
}

void check_shape(const char *name, const StridedArray &array, int64_t batches, int64_t rows, int64_t cols)
{
    if (array.dims[0] != batches)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%s has a batch count of %" PRId64 " and D of %" PRId64, name,
               array.dims[0], batches);
    if (array.dims[2] != rows || array.dims[1] != cols)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%s is %" PRId64 " x %" PRId64 ", not %" PRId64 " x %" PRId64,
               name, array.dims[2], array.dims[1], rows, cols);
}

// The table of type combinations in the documentation of cublasLtMatmul.
void check_types(const Operation &operation, const Problem &problem)
{
    const Format input = problem.a.format, output = problem.d.format;
    const bool computes_in_f32 =
        operation.compute_type == CUBLAS_COMPUTE_32F ||
        operation.compute_type == CUBLAS_COMPUTE_32F_PEDANTIC ||
        (operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 && input == Format::f32);
    if (!computes_in_f32 || operation.scale_type != CUDA_R_32F || problem.b.format != input ||
        problem.c.format != output || (output != input && output != Format::f32))
        refuse(CUBLAS_STATUS_NOT_SUPPORTED,
               "no kernel has compute type %d, scale type %d, A %s, B %s, C %s, D %s", operation.compute_type,
               operation.scale_type, name_of(input), name_of(problem.b.format), name_of(problem.c.format),
               name_of(output));
}

void check_options(const Operation &operation, const Layout &c, const Layout &d)
{
    if (operation.pointer_mode != CUBLASLT_POINTER_MODE_HOST)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the fake takes alpha and beta from the host only");
    if (operation.transpose_c != CUBLAS_OP_N || c.order != d.order)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "C must be in the order of D, and not transposed");
    if (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT)
        return;
    if (operation.epilogue != CUBLASLT_EPILOGUE_BIAS)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the fake does not model epilogue %u", operation.epilogue);
    if (d.order == CUBLASLT_ORDER_ROW)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "a bias needs a column-major D");
    if (operation.bias_type != -1 && operation.bias_type != static_cast<int32_t>(d.type))
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the bias has type %d and D has %u", operation.bias_type, d.type);
    if (operation.bias_batch_stride < 0)
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the bias has a negative batch stride");
}

uint64_t fingerprint_of(const Problem &problem)
{
    std::string facts = problem.variant;
    for (const StridedArray *array : {&problem.a, &problem.b, &problem.c, &problem.d, &problem.bias})
        for (size_t axis = 0; axis < array->dims.size(); axis++)
            facts += " " + std::to_string(array->dims[axis]) + ":" +
                     std::to_string(axis == 0 && problem.batches == 1 ? 0 : array->strides[axis]);
    return std::hash<std::string>{}(facts);
}

} // namespace

Problem problem_of(const Operation &operation, const Layout &a, const Layout &b, const Layout &c,
                   const Layout &d)
{
    Problem problem{};
    problem.a = array_of('A', a, operation.transpose_a);
    problem.b = array_of('B', b, operation.transpose_b);
    problem.c = array_of('C', c, CUBLAS_OP_N);
    problem.d = array_of('D', d, CUBLAS_OP_N);
    problem.batches = problem.d.dims[0];
    problem.n = problem.d.dims[1];
    problem.m = problem.d.dims[2];
    problem.k = problem.a.dims[1];
    check_shape("op(A)", problem.a, problem.batches, problem.m, problem.k);
    check_shape("op(B)", problem.b, problem.batches, problem.k, problem.n);
    check_shape("C", problem.c, problem.batches, problem.m, problem.n);
    check_types(operation, problem);
    check_options(operation, c, d);

    problem.has_bias = operation.epilogue == CUBLASLT_EPILOGUE_BIAS;
    if (problem.has_bias)
        problem.bias = {
            operation.bias, problem.d.format, problem.d.dims, {operation.bias_batch_stride, 0, 1}};
    problem.multiplied_as =
        operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 ? Format::tf32 : problem.a.format;
    problem.variant = std::string(name_of(problem.multiplied_as)) + "_" + name_of(problem.d.format) + "_" +
                      (operation.transpose_a == CUBLAS_OP_N ? "n" : "t") +
                      (operation.transpose_b == CUBLAS_OP_N ? "n" : "t") + (problem.has_bias ? "_bias" : "");
    problem.fingerprint = fingerprint_of(problem);
    return problem;
}

} // namespace fake_cublaslt
