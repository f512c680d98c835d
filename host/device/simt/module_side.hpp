// Takes the place of prelude.hpp in a module (module.hpp), which must be one translation unit.
#pragma once
#include "module.hpp"

#include "checks.cpp" // NOLINT(bugprone-suspicious-include)
#include "kernel.cpp" // NOLINT(bugprone-suspicious-include)

#include <cstdarg>
#include <cstdio>

namespace simt {

static const Runtime *runtime;

unsigned barrier(bool predicate, Site site)
{
    return runtime->barrier(predicate, site);
}

uint64_t collective(Collective kind, unsigned mask, uint64_t value, unsigned source_lane, Site site)
{
    return runtime->collective(kind, mask, value, source_lane, site);
}

void spin()
{
    runtime->spin();
}

void fail(Fault fault, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    runtime->fail(fault, "%s", message);
}

} // namespace simt

extern "C" [[gnu::visibility("default")]] const simt::Kernel *simt_bind(const simt::Runtime *runtime,
                                                                        const char *name)
{
    simt::runtime = runtime;
    return simt::find_kernel(name);
}

#include "prelude.hpp"
