// Stacks, switching between them, and surviving a fault on one. x86-64 Linux only.
#pragma once
#include <string>

#pragma GCC visibility push(hidden)
namespace simt {

enum class Fault {
    none,
    illegal_address,
    misaligned_address,
    synchronisation, // a divergent barrier, a bad warp mask or a deadlock
    trap,            // __trap(), or an integer division by zero
    assertion,
};

struct Outcome {
    Fault fault = Fault::none;
    std::string message;
};

constexpr int max_fibres = 1024;

// Runs `function` on a stack of its own. A fault abandons it, and every fibre it made, without unwinding.
// Calls take turns across the process and must not nest.
Outcome run_protected(void (*function)(void *), void *argument);

// `repair` is called in the signal handler with the address of a faulting access. If it returns true, the
// access is tried again.
void set_access_repair(bool (*repair)(void *address));

// Ends the current run_protected; it does not return.
void fail(Fault fault, const char *format, ...) __attribute__((format(printf, 2, 3)));

// A suspended fibre is its stack pointer.
using Context = void *;

// Readies stack `index` so that the first switch to it calls `entry`, which must never return.
Context make_fibre(int index, void (*entry)());

extern "C" void simt_switch(Context *from, Context to);

} // namespace simt
#pragma GCC visibility pop
