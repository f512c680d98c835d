#include "graph.h"

#include <algorithm>
#include <cinttypes>

namespace fake_cudnn {
namespace {

[[noreturn]] void refuse_shapes(const char *rule, const Operation &operation)
{
    const auto text_of = [](const Tensor &tensor) {
        std::string text;
        for (const int64_t dim : tensor.dims)
            text += (text.empty() ? " [" : ",") + std::to_string(dim);
        return text + "]";
    };
    std::string inputs;
    for (const Tensor &input : operation.inputs)
        inputs += text_of(input);
    refuse(CUDNN_STATUS_BAD_PARAM, "%s, but tensor %" PRId64 "%s is made from%s", rule, operation.output.uid,
           text_of(operation.output).c_str(), inputs.c_str());
}

void check_pointwise(const Operation &operation)
{
    const Shape &y = operation.output.dims;
    for (const Tensor &input : operation.inputs)
        for (size_t axis = 0; axis < y.size(); axis++)
            if (input.dims[axis] != y[axis] && input.dims[axis] != 1)
                refuse_shapes("each dimension of a pointwise input must be the output's or 1", operation);
    if (operation.mode == CUDNN_POINTWISE_GEN_INDEX &&
        (operation.axis < 0 || operation.axis >= static_cast<int64_t>(y.size())))
        refuse(CUDNN_STATUS_BAD_PARAM, "GEN_INDEX has axis %" PRId64 " of %zu", operation.axis, y.size());
}

void check_reduction(const Operation &operation)
{
    const Shape &x = operation.inputs[0].dims, &y = operation.output.dims;
    for (size_t axis = 0; axis < y.size(); axis++)
        if (x[axis] % y[axis] != 0)
            refuse_shapes("each dimension of a reduction's output must divide the input's", operation);
}

void check_matmul(const Operation &operation)
{
    const Shape &a = operation.inputs[0].dims, &b = operation.inputs[1].dims, &c = operation.output.dims;
    const size_t row = c.size() - 2, col = c.size() - 1;
    if (c.size() < 2 || a[row] != c[row] || b[col] != c[col] || a[col] != b[row])
        refuse_shapes("a matmul makes [m,n] from [m,k] [k,n]", operation);
    for (size_t axis = 0; axis < row; axis++)
        if (c[axis] != std::max(a[axis], b[axis]) || c[axis] % std::min(a[axis], b[axis]) != 0)
            refuse_shapes("a matmul's batch must be one operand's and a multiple of the other's", operation);
}

bool are_alike(const Tensor &a, const Tensor &b)
{
    return a.format == b.format && a.dims == b.dims && a.strides == b.strides &&
           a.alignment_bytes == b.alignment_bytes && a.is_virtual == b.is_virtual &&
           a.is_by_value == b.is_by_value;
}

void enter(std::map<int64_t, Tensor> &tensors, const Tensor &tensor)
{
    if (!are_alike(tensors.emplace(tensor.uid, tensor).first->second, tensor))
        refuse(CUDNN_STATUS_BAD_PARAM, "two different tensors have uid %" PRId64, tensor.uid);
}

bool any_writes(const std::vector<Operation> &operations, int64_t uid)
{
    for (const Operation &operation : operations)
        if (operation.output.uid == uid)
            return true;
    return false;
}

size_t first_ready(const std::vector<Operation> &waiting)
{
    for (size_t i = 0; i < waiting.size(); i++) {
        bool is_ready = true;
        for (const Tensor &input : waiting[i].inputs)
            is_ready = is_ready && !any_writes(waiting, input.uid);
        if (is_ready)
            return i;
    }
    refuse(CUDNN_STATUS_BAD_PARAM, "the operations form a cycle");
}

} // namespace

void check_shapes(const Operation &operation)
{
    if (operation.kind == Operation::Kind::reshape) {
        if (element_count(operation.inputs[0].dims) != element_count(operation.output.dims))
            refuse_shapes("a reshape keeps the number of elements", operation);
        return;
    }
    for (const Tensor &input : operation.inputs)
        if (input.dims.size() != operation.output.dims.size())
            refuse_shapes("the tensors of an operation must have one rank", operation);
    if (operation.kind == Operation::Kind::pointwise)
        check_pointwise(operation);
    else if (operation.kind == Operation::Kind::reduction)
        check_reduction(operation);
    else
        check_matmul(operation);
}

Graph::Graph(std::vector<Operation> unordered)
{
    while (!unordered.empty()) {
        const auto next = unordered.begin() + first_ready(unordered);
        if (writes(next->output.uid))
            refuse(CUDNN_STATUS_BAD_PARAM, "two operations write tensor %" PRId64, next->output.uid);
        for (const Tensor &input : next->inputs)
            enter(tensors, input);
        enter(tensors, next->output);
        operations.push_back(*next);
        unordered.erase(next);
    }
}

bool Graph::writes(int64_t uid) const
{
    return any_writes(operations, uid);
}

bool Graph::reads(int64_t uid) const
{
    for (const Operation &operation : operations)
        for (const Tensor &input : operation.inputs)
            if (input.uid == uid)
                return true;
    return false;
}

int Graph::matmul_count() const
{
    int count = 0;
    for (const Operation &operation : operations)
        count += operation.kind == Operation::Kind::matmul;
    return count;
}

} // namespace fake_cudnn
