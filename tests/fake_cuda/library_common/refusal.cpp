#include "refusal.h"

#include <cstdarg>
#include <cstdio>

namespace fake_library {

void refuse(int status, const char *format, ...)
{
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    throw Refusal{status, reason};
}

} // namespace fake_library
