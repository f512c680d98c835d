// cudnnBackendExecute: binds a variant pack to a plan's graph, checks the memory and queues the kernels.
#include "convolution.h"
#include "descriptor.h"
#include "engine.h"
#include "hopper_faults.h"
#include "interpreter.h"
#include "tests/fake_cuda/library_common/kernel.h"

#include <algorithm>
#include <cinttypes>

using namespace fake_cudnn;

namespace {

std::map<int64_t, char *> pointers_in(const Descriptor &pack)
{
    const auto uids = pack.array<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto pointers = pack.array<char *>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    std::map<int64_t, char *> by_uid;
    for (size_t i = 0; i < uids.size(); i++)
        if (!by_uid.emplace(uids[i], pointers[i]).second)
            refuse(CUDNN_STATUS_BAD_PARAM, "the variant pack has uid %" PRId64 " twice", uids[i]);
    return by_uid;
}

void check_memory(const std::string &name, const StridedArray &array, int64_t alignment_bytes)
{
    const void *start = array.start;
    if (!array.is_on_device())
        refuse(CUDNN_STATUS_BAD_PARAM, "%s, %" PRId64 " bytes at %p, is not within one device allocation",
               name.c_str(), array.span_bytes(), start);
    if (!array.is_aligned_to(alignment_bytes))
        refuse(CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER, "%s at %p is not %" PRId64 "-byte aligned",
               name.c_str(), start, alignment_bytes);
}

Bindings bind_tensors(const Graph &graph, std::map<int64_t, char *> pointers)
{
    Bindings bindings;
    for (const auto &[uid, tensor] : graph.tensors) {
        if (tensor.is_virtual)
            continue;
        const StridedArray array = {pointers[uid], tensor.format, tensor.dims, tensor.strides};
        if (!array.start)
            refuse(CUDNN_STATUS_BAD_PARAM, "the variant pack has no pointer for tensor %" PRId64, uid);
        if (!tensor.is_by_value) {
            check_memory("tensor " + std::to_string(uid), array, tensor.alignment_bytes);
            bindings.arrays[uid] = array;
        } else if (array.is_on_device()) {
            refuse(CUDNN_STATUS_BAD_PARAM, "by-value tensor %" PRId64 " is not in host memory", uid);
        } else {
            bindings.scalars[uid] = array.load().front();
        }
    }
    return bindings;
}

// A fused kernel reads and writes in no stated order, so nothing that it writes may be shared.
void check_apart(const Graph &graph, const Bindings &bindings, const StridedArray &workspace)
{
    for (const auto &[uid, array] : bindings.arrays) {
        if (workspace.overlaps(array))
            refuse(CUDNN_STATUS_BAD_PARAM, "the workspace overlaps tensor %" PRId64, uid);
        if (!graph.writes(uid))
            continue;
        for (const auto &[other_uid, other] : bindings.arrays)
            if (other_uid == uid ? array.overlaps_itself() : array.overlaps(other))
                refuse(CUDNN_STATUS_BAD_PARAM, "output %" PRId64 " overlaps tensor %" PRId64, uid, other_uid);
    }
}

bool is_wrong(const Graph &graph)
{
    const char *which = fake_setting("cudnn_wrong");
    if (!which || std::strcmp(which, "repeatable") != 0)
        return which != nullptr;
    const auto accumulates = [&](const Operation &operation) { return is_accumulator(graph, operation); };
    return needs_three_kernels(graph) &&
           std::none_of(graph.operations.begin(), graph.operations.end(), accumulates);
}

// Every kernel spoils the workspace, and only the last one gives results.
void launch_kernels(const std::shared_ptr<const Graph> &graph, const Bindings &bindings,
                    const StridedArray &workspace, CUstream stream)
{
    std::vector<StridedArray> touched = {workspace};
    for (const auto &[uid, array] : bindings.arrays)
        touched.push_back(array);
    const Tensor &result = graph->operations.back().output;
    const std::string suffix = "_" + std::to_string(graph->matmul_count()) + "_matmuls";
    const auto queue = [&](const char *name, const std::function<void()> &body) {
        launch(stream, {"cudnn", name + suffix, element_count(result.dims) / 4096, touched, body},
               CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER);
    };
    const auto scribble = [workspace] { std::memset(workspace.start, 0xff, workspace.span_bytes()); };
    const float distortion = is_wrong(*graph) ? 1.05F : 1;
    const bool runs_once = fake_setting("cudnn_stale_replay") != nullptr;
    const auto runs = std::make_shared<int64_t>(0); // Only a captured kernel runs again.
    const auto compute = [=] {
        scribble();
        if (++*runs > 1 && runs_once)
            return;
        interpret(*graph, bindings, distortion);
        imitate_hopper_faults(*graph, bindings);
    };
    if (needs_three_kernels(*graph)) {
        queue("prepare", scribble);
        queue("fused_graph", scribble);
        queue("convert", compute);
    } else {
        queue(is_convolution(*graph) ? "conv2d" : "fused_graph", compute);
    }
}

} // namespace

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack)
{
    return answer(__func__, [&] {
        CUstream stream = stream_of(handle);
        const auto &graph = finalized_descriptor(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR).graph;
        const Descriptor &pack = finalized_descriptor(variant_pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
        const Bindings bindings = bind_tensors(*graph, pointers_in(pack));
        const StridedArray workspace = StridedArray::of_bytes(
            pack.value<void *>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE), workspace_bytes_of(*graph));
        check_memory("the workspace", workspace, 16);
        check_apart(*graph, bindings, workspace);
        launch_kernels(graph, bindings, workspace, stream);
    });
}
