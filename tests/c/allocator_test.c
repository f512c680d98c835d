#include "testing.h"

#include "device/philox.h"
#include "tensor/allocator.h"

enum { SLOTS = 200, REQUESTS = 4000, MIB = 1 << 20 };

static int open_device(void **state)
{
    return gh_device_open("cpu", 0, 1, (gh_device **)state);
}

static int close_device(void **state)
{
    gh_device_release(*state);
    return 0;
}

static void check_apart(gh_block *const *live, int slot)
{
    const gh_block *a = live[slot];
    assert_int_equal((uintptr_t)a->memory % GH_ALIGNMENT_BYTES, 0);
    for (int other = 0; other < SLOTS; other++) {
        const gh_block *b = live[other];
        if (b && other != slot)
            assert_true(a->memory + a->requested_bytes <= b->memory ||
                        b->memory + b->requested_bytes <= a->memory);
    }
}

/* One fixed sequence of requests, from nothing to 16 MiB, and frees. Gives a hash of the addresses. */
static uint64_t churn(gh_device *device)
{
    gh_block *live[SLOTS] = {0};
    uint64_t hash = 0;
    int64_t live_bytes = 0;
    for (int i = 0; i < REQUESTS + SLOTS; i++) {
        gh_philox_words random = gh_philox(1, 0, (uint64_t)i);
        int slot = i < REQUESTS ? (int)(random.w0 % SLOTS) : i - REQUESTS;
        if (live[slot]) {
            live_bytes -= live[slot]->requested_bytes;
            gh_block_free(device, live[slot]);
            live[slot] = NULL;
        } else if (i < REQUESTS) {
            int64_t size_bytes = random.w1 % (1u << random.w2 % 25);
            assert_ok(gh_block_allocate(device, size_bytes, &live[slot]));
            check_apart(live, slot);
            live_bytes += size_bytes;
            hash = hash * 31 + (uintptr_t)live[slot]->memory;
        }
        assert_int_equal(device->memory.allocated_bytes, live_bytes);
    }
    return hash;
}

static void a_repeated_sequence_asks_the_system_for_nothing(void **state)
{
    gh_device *device = *state;
    uint64_t addresses = churn(device);
    gh_memory_stats first = device->memory;
    assert_int_equal(churn(device), addresses);
    assert_int_equal(device->memory.system_allocations, first.system_allocations);
    assert_int_equal(device->memory.peak_bytes, first.peak_bytes);

    gh_allocator_trim(device);
    assert_int_equal(device->memory.reserved_bytes, 0);
}

static void the_cache_gives_way_before_a_request_fails(void **state)
{
    gh_device *device = *state;
    device->info.capacity_bytes = 100 * MIB;
    gh_block *block, *second;
    assert_ok(gh_block_allocate(device, 60 * MIB, &block));
    gh_block_free(device, block);
    assert_ok(gh_block_allocate(device, 80 * MIB, &block));

    assert_int_equal(gh_block_allocate(device, 30 * MIB, &second), GH_ERR_DEVICE_MEMORY);
    assert_null(second);
    assert_string_equal(
        gh_last_error(),
        "out of memory on cpu: no room for 30.00 MiB more, with 80.00 MiB in use of 100.00 MiB");
    gh_block_free(device, block);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_repeated_sequence_asks_the_system_for_nothing, open_device,
                                        close_device),
        cmocka_unit_test_setup_teardown(the_cache_gives_way_before_a_request_fails, open_device,
                                        close_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
