#include "call.hpp"

#include "address_space.hpp"
#include "context.hpp"

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <fcntl.h>

namespace fake {
namespace {

std::atomic<const Tool *> the_tool;
std::atomic<uint32_t> last_correlation_id;
thread_local const ApiCall *current_call;

void log_call(const ApiCall &call)
{
    static const char *path = fake_setting("log");
    static const int file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644) : -1;
    if (file >= 0)
        dprintf(file, "%s %d%s%s\n", call.name, call.result, call.kernel_name ? " " : "",
                call.kernel_name ? call.kernel_name : "");
}

} // namespace

void refuse(CUresult result, const char *format, ...)
{
    char reason[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fake_explain("%s: %s (error %d)", current_call ? current_call->name : "a library", reason, result);
    answer(result);
}

void answer(CUresult result)
{
    throw Refusal{result};
}

void check_flags(unsigned long long flags, unsigned long long known)
{
    if (flags & ~known)
        refuse(CUDA_ERROR_INVALID_VALUE, "the flags %#llx are not valid here", flags & ~known);
}

int driver_version()
{
    return number_setting("driver_version", CUDA_VERSION);
}

void require_driver(int version)
{
    if (driver_version() < version)
        refuse(CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER, "a driver older than %d has no such symbol", version);
}

std::recursive_mutex &driver_lock()
{
    static std::recursive_mutex lock;
    return lock;
}

const Tool *attached_tool()
{
    return the_tool;
}

uint32_t current_correlation_id()
{
    return current_call->correlation_id;
}

CUresult Call::run_locked(Needs needs, void (*body)(void *), void *closure)
{
    std::lock_guard lock(driver_lock());
    CUresult result = CUDA_SUCCESS;
    try {
        if (needs != Needs::nothing)
            require_initialised();
        if (needs == Needs::context)
            current_context().check_health();
        body(closure);
    } catch (const Refusal &refusal) {
        result = refusal.result;
    }
    close_device_memory();
    return result;
}

void Call::enter()
{
    outer = current_call;
    call.is_inside_runtime = outer && outer->layer == Layer::runtime;
    call.correlation_id = call.is_inside_runtime ? outer->correlation_id : ++last_correlation_id;
    if (Context *context = bound_context()) {
        call.context = context->handle();
        call.context_id = context->id();
    }
    tool = attached_tool();
    if (tool)
        tool->entered(call);
    current_call = &call;
}

CUresult Call::exit(CUresult result)
{
    call.result = result;
    current_call = outer;
    if (call.layer == Layer::driver)
        log_call(call);
    if (tool)
        tool->exited(call);
    return call.result;
}

} // namespace fake

void fake_attach_tool(const fake::Tool *tool)
{
    fake::the_tool = tool;
}

CUresult fake_call_through_runtime(unsigned callback_id, const char *name, const void *parameters,
                                   CUresult (*inner)(void))
{
    return fake::Call({fake::Layer::runtime, callback_id, name, parameters}).around(inner);
}
