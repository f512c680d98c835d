/* gather, scatter, scatter_add and index_copy.
 *
 * Of the elements that go to one place, a single thread writes the last, or their sum in order. So results
 * repeat and a 16-bit sum is rounded once; atomics would give neither. A thread finds its rivals by reading
 * the rest of a short index, or beside it in a long one, which has been sorted. */
#define WANTED_BLOCKS 3
#include "device/cuda/kernels/ordering_parameters.h"
#include "device/cuda/kernels/places.cuh"

namespace {

/* A thread's element, and the line through it along the indexed axis. */
template <class T>
struct Element {
    const gh_cuda_indexing &p;
    Place<GH_CUDA_INDEXING_OPERANDS> place;
    int64_t position;

    MEMBER explicit Element(const gh_cuda_indexing &parameters)
        : p(parameters), place(place_of<T, GH_CUDA_INDEXING_OPERANDS>(p.rows, p.operands, thread_number()))
    {
        int64_t slice = quotient(thread_number(), p.inner);
        position = slice - quotient(slice, p.length) * p.length;
    }
    MEMBER char *address(int operand, int64_t at) const
    {
        return place.rows[operand] + place.column * p.operands[operand].step_bytes +
               at * p.axis_bytes[operand];
    }
    template <class Value = typename T::Value>
    MEMBER Value load(int operand, int64_t at) const
    {
        return load_element<Value>(address(operand, at), p.operands[operand].dtype);
    }
    MEMBER void put(int operand, int64_t at, typename T::Value value) const
    {
        store_element(address(operand, at), p.operands[operand].dtype, value);
    }
    MEMBER int64_t index(int64_t at) const { return load<int64_t>(GH_CUDA_INDEX, at); }
    MEMBER bool is_sorted() const { return p.operands[GH_CUDA_ORDER].data; }
    MEMBER typename T::Value source(int64_t at) const
    {
        if (!p.operands[GH_CUDA_LISTED].data)
            return typename T::Value(p.number);
        return load(GH_CUDA_LISTED, is_sorted() ? load<int64_t>(GH_CUDA_ORDER, at) : at);
    }

    /* The nearest position after (step 1) or before (step -1) `at` that has this index, or -1. */
    MEMBER int64_t rival(int64_t at, int step, int64_t wanted) const
    {
        NO_UNROLL for (at += step; !p.is_unique && at >= 0 && at < p.length; at += step)
        {
            if (index(at) == wanted)
                return at;
            if (is_sorted())
                break;
        }
        return -1;
    }
};

template <class T>
DEVICE void gather(const gh_cuda_indexing &p)
{
    Element<T> own(p);
    if (!own.place.count)
        return;
    int64_t index = own.index(own.position);
    own.put(GH_CUDA_LISTED, own.position,
            check_index(index, p.limit, p.blame) ? own.load(GH_CUDA_PICKED, index) : 0);
}

template <class T, bool adds>
DEVICE void scatter(const gh_cuda_indexing &p)
{
    Element<T> own(p);
    if (!own.place.count)
        return;
    int64_t index = own.index(own.position);
    if (!check_index(index, p.limit, p.blame) || own.rival(own.position, adds ? -1 : 1, index) >= 0)
        return;
    typename T::Value value = adds ? own.load(GH_CUDA_PICKED, index) : own.source(own.position);
    NO_UNROLL for (int64_t at = own.position; adds && at >= 0; at = own.rival(at, 1, index)) value +=
        own.source(at);
    own.put(GH_CUDA_PICKED, index, value);
}

DEVICE int64_t index_of_slice(const gh_cuda_indexing &p, int64_t slice)
{
    const gh_cuda_operand &indices = p.operands[GH_CUDA_INDEX];
    return load_element<int64_t>(indices.data + slice * p.axis_bytes[GH_CUDA_INDEX], indices.dtype);
}

/* The rows are those of one slice, and a block takes a part of them, unless a later slice goes to the same
 * place. */
template <class T>
DEVICE void copy_slice(const gh_cuda_indexing &p)
{
    int64_t slice = quotient(blockIdx.x, p.parts), part = blockIdx.x - slice * p.parts,
            index = index_of_slice(p, slice);
    bool is_overwritten = false;
    if (!p.rises || !*p.rises)
        for (int64_t later = slice + 1 + threadIdx.x; later < p.length; later += blockDim.x)
            is_overwritten |= index_of_slice(p, later) == index;
    if (__syncthreads_or(is_overwritten) || !check_index(index, p.limit, p.blame))
        return;

    Place<2> place = place_of<T, 2>(p.rows, p.operands, part * blockDim.x + threadIdx.x);
    if (!place.count)
        return;
    char *from = place.rows[GH_CUDA_LISTED] + slice * p.axis_bytes[GH_CUDA_LISTED];
    char *to = place.rows[GH_CUDA_PICKED] + index * p.axis_bytes[GH_CUDA_PICKED];
    store<T>(p.operands[GH_CUDA_PICKED], to, place.column, place.count,
             widen<T>(fetch<T>(p.operands[GH_CUDA_LISTED], from, place.column)));
}

} // namespace

SINGLE_VARIANTS(gather, gh_cuda_indexing, gather<T>(p))
SINGLE_VARIANTS(scatter, gh_cuda_indexing, scatter<T, false>(p))
SINGLE_VARIANTS(scatter_add, gh_cuda_indexing, scatter<T, true>(p))
ALL_VARIANTS(index_copy, gh_cuda_indexing, copy_slice<T>(p))

/* An index that only rises, as a cache's positions do, has no repeats to look for. */
KERNEL_OF(GH_CUDA_LONE_BLOCK, index_rises, gh_cuda_indexing)
{
    bool rises = true;
    _Pragma("unroll 4") for (int64_t slice = 1 + threadIdx.x; slice < p.length; slice += blockDim.x) rises &=
        index_of_slice(p, slice - 1) < index_of_slice(p, slice);
    rises = __syncthreads_and(rises);
    if (threadIdx.x == 0)
        *p.rises = rises;
}
