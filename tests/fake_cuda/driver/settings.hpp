// The settings in FAKE_CUDA, which are read once.
#pragma once
#include "tests/fake_cuda/library_work.h"

#include <cstdint>
#include <cstdlib>

namespace fake {

inline int64_t number_setting(const char *name, int64_t otherwise)
{
    const char *value = fake_setting(name);
    return value ? strtoll(value, nullptr, 10) : otherwise;
}

} // namespace fake
