// A broken rule is thrown from where it is found, and becomes a status at the library's entry point.
#pragma once
#include <string>

namespace fake_library {

struct Refusal {
    int status;
    std::string reason;
};

[[noreturn]] void refuse(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

} // namespace fake_library
