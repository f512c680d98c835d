// CUDA's atomics, fences and cache hints. Part of prelude.hpp. Threads change only at barriers and warp
// collectives, so plain accesses are atomic.
#pragma once

namespace simt {
// Keeps an argument out of template deduction, so that it converts as it would for CUDA's overloads.
template <class T>
using Operand = std::enable_if_t<true, T>;
} // namespace simt

// clang-format off
#define SIMT_ATOMIC_AS(name, expression) \
    template <class T> T name(T *address, simt::Operand<T> value) \
    { \
        T old = *address; \
        *address = expression; \
        return old; \
    }
#define SIMT_ATOMIC(name, expression) \
    SIMT_ATOMIC_AS(name, expression) SIMT_ATOMIC_AS(name##_block, expression) \
    SIMT_ATOMIC_AS(name##_system, expression)
SIMT_ATOMIC(atomicAdd, old + value)
SIMT_ATOMIC(atomicSub, old - value)
SIMT_ATOMIC(atomicExch, value)
SIMT_ATOMIC(atomicMin, value < old ? value : old)
SIMT_ATOMIC(atomicMax, value > old ? value : old)
SIMT_ATOMIC(atomicAnd, old & value)
SIMT_ATOMIC(atomicOr, old | value)
SIMT_ATOMIC(atomicXor, old ^ value)
SIMT_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
SIMT_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T> T atomicCAS(T *address, simt::Operand<T> expected, simt::Operand<T> value)
{
    T old = *address;
    if (old == expected)
        *address = value;
    else
        simt::spin();
    return old;
}
#define atomicCAS_block atomicCAS
#define atomicCAS_system atomicCAS

inline void __threadfence() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __nanosleep(unsigned) { simt::spin(); }

template <class T> T __ldg(const T *address) { return *address; }
template <class T> T __ldca(const T *address) { return *address; }
template <class T> T __ldcg(const T *address) { return *address; }
template <class T> T __ldcs(const T *address) { return *address; }
template <class T> T __ldcv(const T *address) { return *address; }
template <class T> T __ldlu(const T *address) { return *address; }
template <class T> void __stcg(T *address, simt::Operand<T> value) { *address = value; }
template <class T> void __stcs(T *address, simt::Operand<T> value) { *address = value; }
template <class T> void __stwb(T *address, simt::Operand<T> value) { *address = value; }
template <class T> void __stwt(T *address, simt::Operand<T> value) { *address = value; }
// clang-format on
