// Emulated kernels as their caller sees them: found by name and launched.
#pragma once
#include "fibre.hpp"

#include <cstddef>
#include <utility>

#pragma GCC visibility push(hidden)
namespace simt {

struct Dim3 {
    unsigned x, y, z;

    // To the toolkit's uint3 and dim3.
    template <class T, class = decltype(T::z)>
    operator T() const
    {
        return T{x, y, z};
    }
};

struct Parameter {
    size_t size_bytes, alignment;
};

struct Position;

struct Kernel {
    const char *name;
    void (*run_thread)(void *const *arguments);
    const Parameter *parameters;
    size_t parameter_count;
    const Kernel *next;
    // What its threads read, which is their module's own (module.hpp).
    Position *position;
    unsigned char *dynamic_shared;
};

constexpr unsigned warp_size = 32, max_block_threads = 1024;
constexpr size_t max_dynamic_shared_bytes = 228 << 10, shared_guard_bytes = 256;

struct Launch {
    Dim3 grid, block; // no zeros, and at most max_block_threads in a block
    size_t dynamic_shared_bytes;
    void *const *arguments; // one for each parameter, aligned for its type
};

// NULL if no kernel linked into this binary has the name.
const Kernel *find_kernel(const char *name);

// Runs the grid to its end or its first fault. One block runs at a time, and each warp as far as it can
// before the next. The order of blocks, warps and lanes changes from launch to launch, the same way in every
// process.
Outcome launch(const Kernel &kernel, const Launch &launch);

// The translator ends each file with one of these for each kernel.
class Registration {
    Kernel kernel;
    void add();

    template <auto function, class... Types, size_t... index>
    void describe(std::index_sequence<index...>)
    {
        static constexpr Parameter parameters[] = {{sizeof(Types), alignof(Types)}..., {}};
        kernel.parameters = parameters;
        kernel.parameter_count = sizeof...(Types);
        kernel.run_thread = [](void *const *arguments) {
            function(*static_cast<const Types *>(arguments[index])...);
        };
    }

public:
    template <class... Types, void (*function)(Types...)>
    Registration(const char *name, std::integral_constant<void (*)(Types...), function>)
    {
        kernel.name = name;
        describe<function, Types...>(std::index_sequence_for<Types...>());
        add();
    }
};

template <auto function>
constexpr std::integral_constant<decltype(function), function> entry;

} // namespace simt
#pragma GCC visibility pop
