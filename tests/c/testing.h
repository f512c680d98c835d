/* cmocka, with the headers that it needs first. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/status.h"

#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        if ((call) != GH_OK) {                                                                               \
            fail_msg("%s", gh_last_error());                                                                 \
            __builtin_trap(); /* Not reached, which static analysis cannot see. */                           \
        }                                                                                                    \
    } while (0)
