// What every entry point has in common: the lock, the log, the tool's callbacks and refusals.
#pragma once
#include "headers.hpp"

#include "settings.hpp"
#include "tool.hpp"

#include <mutex>
#include <utility>

namespace fake {

struct Refusal {
    CUresult result;
};

// Explains on standard error, and ends the current call with `result`.
[[noreturn]] void refuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Ends the current call with a result that is an ordinary answer, or has been explained already.
[[noreturn]] void answer(CUresult result);

template <class T>
T &output(T *pointer)
{
    if (!pointer)
        refuse(CUDA_ERROR_INVALID_VALUE, "a pointer argument is NULL");
    return *pointer;
}

void check_flags(unsigned long long flags, unsigned long long known);

int driver_version();

// For a function that an older driver would not export.
void require_driver(int version);

// Guards all of the driver's state.
std::recursive_mutex &driver_lock();

const Tool *attached_tool();
uint32_t current_correlation_id();

enum class Needs { nothing, driver, context };

class Call {
    ApiCall call;
    const ApiCall *outer = nullptr;
    const Tool *tool = nullptr;

    void enter();
    CUresult exit(CUresult result);
    static CUresult run_locked(Needs needs, void (*body)(void *), void *closure);

public:
    explicit Call(const ApiCall &call) : call(call) {}

    Call &of_kernel(const char *name)
    {
        call.kernel_name = name;
        return *this;
    }

    // Runs `inner`, which gives the result, between the tool's callbacks.
    template <class Inner>
    CUresult around(Inner inner)
    {
        enter();
        return exit(inner());
    }

    // Runs `body` under the lock. The result is that of its refusal, or success.
    template <class Body>
    CUresult operator()(Needs needs, Body body)
    {
        enter();
        return exit(run_locked(
            needs, [](void *closure) { (*static_cast<Body *>(closure))(); }, &body));
    }
};

// The result lasts to the end of the caller's full expression.
template <class Parameters>
const void *address_of(const Parameters &parameters)
{
    return &parameters;
}

} // namespace fake

// return CALL(cuName, its arguments)(Needs::..., [&] { body });
#define CALL_WITH(name, parameters)                                                                          \
    fake::Call({fake::Layer::driver, CUPTI_DRIVER_TRACE_CBID_##name, #name, parameters})
#define CALL(name, ...) CALL_WITH(name, fake::address_of(name##_params{__VA_ARGS__}))
