#include "fibre.hpp"

#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <mutex>
#include <sys/mman.h>
#include <ucontext.h>

// Weak, so that they are called just when AddressSanitizer is in the process.
[[gnu::weak]] void asan_start_switch(void **, const void *, size_t) asm("__sanitizer_start_switch_fiber");
[[gnu::weak]] void asan_finish_switch(void *, const void **, size_t *) asm("__sanitizer_finish_switch_fiber");
[[gnu::weak]] void asan_unpoison(const void *, size_t) asm("__asan_unpoison_memory_region");

asm(R"(
    .pushsection .text
    .globl simt_switch
    .hidden simt_switch
    .type simt_switch, @function
    .p2align 4
simt_switch:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .size simt_switch, . - simt_switch
    .popsection
)");

namespace simt {
namespace {

constexpr size_t page_bytes = 4096, stack_bytes = 33 * page_bytes, first_stack_bytes = 8 << 20;
constexpr size_t arena_bytes = first_stack_bytes + max_fibres * stack_bytes;
constexpr int saved_registers = 6;
constexpr int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE};

struct Run {
    void (*function)(void *);
    void *argument;
    Context caller, abandoned;
    const void *caller_stack;
    size_t caller_stack_bytes;
    Fault fault;
    char message[512];
};

std::mutex turn;
Run run;
bool (*repair_access)(void *);
thread_local bool is_protected;
char *arena; // the protected function's stack, then the fibres', each with a guard page at its bottom
struct sigaction outer_actions[std::size(fault_signals)];
alignas(16) char signal_stack[1 << 16];

bool map_arena()
{
    void *memory = mmap(nullptr, arena_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    arena = static_cast<char *>(memory);
    mprotect(arena, page_bytes, PROT_NONE);
    for (int index = 0; index < max_fibres; index++)
        mprotect(arena + first_stack_bytes + index * stack_bytes, page_bytes, PROT_NONE);
    return true;
}

Context make_context(char *top, void (*entry)())
{
    void **slot = reinterpret_cast<void **>(top);
    *--slot = nullptr; // The entry's return address, which ends a backtrace.
    *--slot = reinterpret_cast<void *>(entry);
    for (int i = 0; i < saved_registers; i++)
        *--slot = nullptr;
    return slot;
}

void leave()
{
    if (asan_start_switch)
        asan_start_switch(nullptr, run.caller_stack, run.caller_stack_bytes);
    simt_switch(&run.abandoned, run.caller);
}

// ASan is told that the whole arena is one stack, so switches between fibres cost it nothing.
void enter()
{
    if (asan_finish_switch)
        asan_finish_switch(nullptr, &run.caller_stack, &run.caller_stack_bytes);
    run.function(run.argument);
    leave();
}

void on_fault(int signal, siginfo_t *info, void *context)
{
    if (!is_protected) { // Another thread's own crash: it faults again, under the handler that it expects.
        for (size_t i = 0; i < std::size(fault_signals); i++)
            sigaction(fault_signals[i], &outer_actions[i], nullptr);
        return;
    }
    if (signal == SIGSEGV && repair_access && repair_access(info->si_addr))
        return;
    run.fault = signal == SIGFPE ? Fault::trap : Fault::illegal_address;
    snprintf(run.message, sizeof run.message,
             signal == SIGFPE ? "integer division by zero or overflow at %p" : "illegal access to %p",
             info->si_addr);
    // Returning, unlike a long jump, restores the signal mask and the protection keys.
    greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
    registers[REG_RSP] = reinterpret_cast<greg_t>(signal_stack + sizeof signal_stack - sizeof(void *));
    registers[REG_RIP] = reinterpret_cast<greg_t>(leave);
}

// Takes the fault signals only while it lives, since the program may have handlers of its own.
class FaultHandlers {
    stack_t outer_stack;
    sigset_t outer_mask;

public:
    FaultHandlers()
    {
        stack_t stack = {signal_stack, 0, sizeof signal_stack};
        sigaltstack(&stack, &outer_stack);
        struct sigaction action = {};
        action.sa_sigaction = on_fault;
        action.sa_flags = SA_SIGINFO | SA_ONSTACK;
        sigset_t faults;
        sigemptyset(&faults);
        for (size_t i = 0; i < std::size(fault_signals); i++) {
            sigaction(fault_signals[i], &action, &outer_actions[i]);
            sigaddset(&faults, fault_signals[i]);
        }
        pthread_sigmask(SIG_UNBLOCK, &faults, &outer_mask);
        is_protected = true;
    }

    ~FaultHandlers()
    {
        is_protected = false;
        pthread_sigmask(SIG_SETMASK, &outer_mask, nullptr);
        for (size_t i = 0; i < std::size(fault_signals); i++)
            sigaction(fault_signals[i], &outer_actions[i], nullptr);
        sigaltstack(&outer_stack, nullptr);
    }
};

} // namespace

Context make_fibre(int index, void (*entry)())
{
    size_t stagger_bytes = index % 8 * 448; // Keeps the stacks' tops out of each other's cache sets.
    return make_context(arena + first_stack_bytes + (index + 1) * stack_bytes - stagger_bytes, entry);
}

Outcome run_protected(void (*function)(void *), void *argument)
{
    std::lock_guard<std::mutex> lock(turn);
    if (!arena && !map_arena())
        return {Fault::trap, "no host memory for the emulated threads' stacks"};
    FaultHandlers handlers;
    run.function = function;
    run.argument = argument;
    run.fault = Fault::none;
    void *fake_stack = nullptr;
    if (asan_start_switch)
        asan_start_switch(&fake_stack, arena, arena_bytes);
    simt_switch(&run.caller, make_context(arena + first_stack_bytes, enter));
    if (asan_finish_switch)
        asan_finish_switch(fake_stack, nullptr, nullptr);
    if (run.fault == Fault::none)
        return {};
    if (asan_unpoison)
        asan_unpoison(arena, arena_bytes);
    return {run.fault, run.message};
}

void set_access_repair(bool (*repair)(void *))
{
    repair_access = repair;
}

void fail(Fault fault, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run.message, sizeof run.message, format, arguments);
    va_end(arguments);
    run.fault = fault;
    if (is_protected)
        leave();
    fprintf(stderr, "%s\n", run.message);
    abort();
}

} // namespace simt
