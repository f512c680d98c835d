/* What threads compute together: shuffles, votes, matches, reductions, and barriers that reduce. */
#include "tests/ptx/values.h"

enum { THREADS = 1024 };

typedef struct input {
    uint64_t value;
    uint32_t b, c, members, padding;
} input;

static input in[THREADS];
static uint32_t out[THREADS][2];

/* Each warp is one group, two, or one with idle lanes, whose `members` is 0. */
static void choose_inputs(void)
{
    for (int warp = 0; warp < THREADS / 32; warp++) {
        uint32_t some = (uint32_t)random_bits();
        uint64_t values[] = {warp % 8 < 4 ? random_bits() : 0, random_bits(), 0, 0x80000000,
                             UINT64_C(1) << 32};
        for (int lane = 0; lane < 32; lane++) {
            uint32_t others = warp % 3 == 1 ? ~some : 0;
            in[32 * warp + lane] = (input){values[warp % 4 ? random_bits() % COUNT(values) : 0],
                                           .members = warp % 3 == 0      ? UINT32_MAX
                                                      : some >> lane & 1 ? some
                                                                         : others};
        }
    }
}

/* The instruction reads %x1, %r1 or %p1, %r2, %r3 and the mask %r4, and writes %r0 or %p0 or both. With
 * `is_split`, the odd lanes come to a second copy of it by a branch. */
static void run(const char *opcode, const char *operands, bool is_split)
{
    RUN_ROWS(text("ld.u64 %%x1, [%%in]; ld.u32 %%r1, [%%in]; ld.v2.u32 {%%r2, %%r3}, [%%in+8];\n"
                  "ld.u32 %%r4, [%%in+16]; setp.ne.u32 %%p1, %%r1, 0; mov.u32 %%r0, 77; mov.pred %%p0, 0;\n"
                  "setp.eq.u32 %%p2, %%r4, 0; @%%p2 bra done;\n"
                  "and.b32 %%r5, %%i, %d; setp.eq.u32 %%p2, %%r5, 1; @%%p2 bra odd;\n"
                  "%s %s; bra done;\nodd: %s %s;\n"
                  "done: selp.u32 %%r5, 1, 0, %%p0; st.v2.u32 [%%out], {%%r0, %%r5};",
                  is_split, opcode, operands, opcode, operands),
             in, out);
    checked_values += THREADS;
}

/* As CUDA C describes it, by segments of `width` lanes and the last lane of each that may be read. */
static int source_lane(const char *opcode, int lane, int b, int width, int limit, bool *is_in_range)
{
    int start = lane - lane % width, source = has(opcode, "up")     ? lane - b
                                              : has(opcode, "down") ? lane + b
                                              : has(opcode, "bfly") ? lane ^ b
                                                                    : start + b % width;
    *is_in_range = has(opcode, "up") ? source >= start + limit % width : source <= start + limit % width;
    return *is_in_range ? source : lane;
}

static void check_shuffle(const char *opcode, const void *unused)
{
    for (int turn = 0; turn < 8; turn++) {
        uint32_t expected[THREADS][2];
        for (int thread = 0; thread < THREADS; thread++)
            in[thread] = (input){random_bits(), (uint32_t)random_bits() % (turn % 2 ? 4 : 100)};
        for (int thread = 0; thread < THREADS; thread++) {
            int lane = thread % 32, width = 1 << thread / 32 % 6;
            int limit = turn >= 4 ? (int)(random_bits() % 32) : has(opcode, "up") ? 0 : 31;
            bool is_in_range;
            int source = source_lane(opcode, lane, (int)in[thread].b % 32, width, limit, &is_in_range);
            in[thread].c = (uint32_t)((32 - width) << 8 | limit);
            /* A butterfly may read earlier segments; the others keep to their own. */
            bool is_apart = turn % 4 >= 2 && width <= 16 && !has(opcode, "bfly");
            in[thread].members = !is_apart ? UINT32_MAX : lane < 16 ? 0xffff : turn % 2 ? 0xffff0000 : 0;
            expected[thread][0] = in[thread].members ? (uint32_t)in[thread - lane + source].value : 77;
            expected[thread][1] = in[thread].members && is_in_range;
        }
        run(opcode, "%r0|%p0, %r1, %r2, %r3, %r4", turn % 3 == 1);
        assert_memory_equal(out, expected, sizeof out);
    }
}

static void shuffles(void **state)
{
    each_opcode("shfl.sync.{up,down,bfly,idx}.b32", check_shuffle, NULL);
}

/* Gives a thread's %r0, with its %p0 above. */
typedef uint64_t group_reference(const char *opcode, const input *warp, int lane);

typedef struct exchange {
    const char *operands;
    group_reference *expected;
} exchange;

/* The first lane of a group from `lane` on, or 32. */
static int next_member(const input *own, int lane)
{
    while (lane < 32 && !(own->members >> lane & 1))
        lane++;
    return lane;
}

static uint64_t vote(const char *opcode, const input *warp, int lane)
{
    uint64_t ballot = 0, ayes = 0, noes = 0;
    for (int other = 0; (other = next_member(&warp[lane], other)) < 32; other++) {
        bool is_aye = (uint32_t)warp[other].value != 0;
        ballot |= (uint64_t)is_aye << other;
        *(is_aye ? &ayes : &noes) = 1;
    }
    bool outcome = has(opcode, "all") ? !noes : has(opcode, "any") ? ayes : ayes != noes;
    return has(opcode, "ballot") ? ballot : (uint64_t)outcome << 32 | 77;
}

static uint64_t negated_ballot(const char *opcode, const input *warp, int lane)
{
    return vote(opcode, warp, lane) ^ warp[lane].members;
}

static uint64_t match(const char *opcode, const input *warp, int lane)
{
    uint64_t equal = 0;
    for (int other = 0; (other = next_member(&warp[lane], other)) < 32; other++)
        equal |= (uint64_t)(low_bits(warp[other].value ^ warp[lane].value, type_in(opcode, 0)->bits) == 0)
                 << other;
    return has(opcode, "any") ? equal : equal == warp[lane].members ? UINT64_C(1) << 32 | equal : 0;
}

static uint64_t redux(const char *opcode, const input *warp, int lane)
{
    int64_t sum = 0, least = INT64_MAX, most = INT64_MIN, all = -1, any = 0, odd = 0;
    const type *t = type_in(opcode, 0);
    for (int other = 0; (other = next_member(&warp[lane], other)) < 32; other++) {
        int64_t value = (int64_t)value_of(warp[other].value, t);
        sum += value;
        least = value < least ? value : least;
        most = value > most ? value : most;
        all &= value;
        any |= value;
        odd ^= value;
    }
    return (uint32_t)(has(opcode, "add")   ? sum
                      : has(opcode, "min") ? least
                      : has(opcode, "max") ? most
                      : has(opcode, "and") ? all
                      : has(opcode, "or")  ? any
                                           : odd);
}

/* PTX asks only that the choice repeat. The executor's is the first member. */
static uint64_t elect(const char *opcode, const input *warp, int lane)
{
    int leader = ffs((int)warp[lane].members) - 1;
    return (uint64_t)(leader == lane) << 32 | (uint64_t)leader;
}

static void check_exchange(const char *opcode, const void *context)
{
    const exchange *e = context;
    for (int is_split = 0; is_split < 2; is_split++) {
        choose_inputs();
        run(opcode, e->operands, is_split);
        for (int thread = 0; thread < THREADS; thread++)
            assert_int_equal((uint64_t)out[thread][1] << 32 | out[thread][0],
                             in[thread].members ? e->expected(opcode, in + thread / 32 * 32, thread % 32)
                                                : 77);
    }
}

static void exchanges(void **state)
{
    each_opcode("vote.sync.{all,any,uni}.pred", check_exchange, &(exchange){"%p0, %p1, %r4", vote});
    each_opcode("vote.sync.ballot.b32", check_exchange, &(exchange){"%r0, %p1, %r4", vote});
    each_opcode("vote.sync.ballot.b32", check_exchange, &(exchange){"%r0, !%p1, %r4", negated_ballot});
    each_opcode("match.any.sync.b32", check_exchange, &(exchange){"%r0, %r1, %r4", match});
    each_opcode("match.any.sync.b64", check_exchange, &(exchange){"%r0, %x1, %r4", match});
    each_opcode("match.all.sync.b32", check_exchange, &(exchange){"%r0|%p0, %r1, %r4", match});
    each_opcode("match.all.sync.b64", check_exchange, &(exchange){"%r0|%p0, %x1, %r4", match});
    each_opcode("redux.sync.{add,min,max}.{u32,s32}", check_exchange, &(exchange){"%r0, %r1, %r4", redux});
    each_opcode("redux.sync.{and,or,xor}.b32", check_exchange, &(exchange){"%r0, %r1, %r4", redux});
    each_opcode("elect.sync", check_exchange, &(exchange){"%r0|%p0, %r4", elect});
}

static void active_lanes(void **state)
{
    choose_inputs();
    run("activemask.b32", "%r0", false);
    for (int thread = 0; thread < THREADS; thread++) {
        uint32_t active = 0;
        for (int lane = 0; lane < 32; lane++)
            active |= in[thread / 32 * 32 + lane].members;
        assert_int_equal(out[thread][0], in[thread].members ? active : 77);
    }
    note_tested("activemask.b32");
}

static void check_barrier(const char *opcode, const void *unused)
{
    static const uint32_t counts[] = {0, 1, 500, THREADS - 1, THREADS};
    for (size_t at = 0; at < 2 * COUNT(counts); at++) {
        uint32_t ayes = counts[at / 2];
        for (uint32_t thread = 0; thread < THREADS; thread++)
            in[thread] = (input){(thread * 77 % THREADS < ayes) != at % 2, .members = 1};
        run(opcode, text("%s, %s", has(opcode, "popc") ? "%r0" : "%p0", at % 2 ? "3, 1024, !%p1" : "0, %p1"),
            false);
        for (int thread = 0; thread < THREADS; thread++)
            assert_int_equal(out[thread][!has(opcode, "popc")], has(opcode, "popc")  ? ayes
                                                                : has(opcode, "and") ? ayes == THREADS
                                                                                     : ayes > 0);
    }
}

static void barriers_that_reduce(void **state)
{
    each_opcode("{bar,barrier,barrier.cta}.red.{popc.u32,and.pred,or.pred}", check_barrier, NULL);
}

int test_warps(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(shuffles), cmocka_unit_test(exchanges),
                                       cmocka_unit_test(active_lanes),
                                       cmocka_unit_test(barriers_that_reduce)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
