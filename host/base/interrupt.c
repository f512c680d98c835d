#include "base/interrupt.h"

#include "base/status.h"

#include <stdatomic.h>

static atomic_int requested_signal;

void gh_interrupt_request(int32_t signal_number)
{
    int none = 0;
    atomic_compare_exchange_strong(&requested_signal, &none, signal_number);
}

void gh_interrupt_withdraw(int32_t signal_number)
{
    int expected = signal_number;
    atomic_compare_exchange_strong(&requested_signal, &expected, 0);
}

int32_t gh_interrupt_signal(void)
{
    return atomic_load_explicit(&requested_signal, memory_order_relaxed);
}

gh_status gh_interrupt_check(void)
{
    return gh_interrupt_signal() ? gh_fail(GH_ERR_INTERRUPTED, "interrupted") : GH_OK;
}
