/* The functions that a GPU's driver provides: printf and assert. */
#include "device/ptx/formats.h"
#include "device/ptx/memory.h"

#include <stdio.h>

enum { MAX_TEXT_BYTES = 4096 };

/* One thread's call. */
typedef struct caller {
    ptx_warp *warp;
    const ptx_instruction *call;
    unsigned lane;
    uint64_t next_value; /* the address of printf's */
} caller;

static uint64_t argument(const caller *c, unsigned number)
{
    const ptx_operand *passed = group_at(c->call, CALL_ARGUMENTS) + number;
    uint64_t value = passed->number ? 0 : raw_lane(c->warp, passed, c->lane);
    if (passed->number)
        memcpy(&value, passed_bytes(c->warp->frame, passed, c->lane),
               passed->number < sizeof value ? passed->number : sizeof value);
    return value;
}

static uint64_t load(const caller *c, uint64_t address, uint32_t size_bytes)
{
    static const ptx_operand any = {.width = 8};
    char data[LANES * sizeof(uint64_t)];
    ptx_access access = {.instruction = c->call,
                         .operand = &any,
                         .data = data,
                         .size_bytes = size_bytes,
                         .element_bytes = size_bytes,
                         .is_free = true};
    access.addresses[c->lane] = address;
    gh_ptx_access(c->warp, &access, 1U << c->lane);
    uint64_t value = 0;
    memcpy(&value, data + c->lane * size_bytes, size_bytes);
    return value;
}

/* A longer one is cut short. */
static void load_text(const caller *c, uint64_t address, char *text, size_t room)
{
    size_t length = 0;
    while (length + 1 < room && (text[length] = (char)load(c, address + length, 1)))
        length++;
    text[length] = '\0';
}

static uint64_t next_value(caller *c, uint32_t size_bytes)
{
    c->next_value += -c->next_value % size_bytes + size_bytes;
    return load(c, c->next_value - size_bytes, size_bytes);
}

/* A width or a precision: digits, or a star for the next value. */
static int take_field(caller *c, const char **at, int otherwise)
{
    size_t digits = strspn(*at, "0123456789");
    int64_t value = **at == '*' ? (int32_t)next_value(c, 4) : digits ? strtoll(*at, NULL, 10) : otherwise;
    *at += **at == '*' ? 1 : digits;
    return value > MAX_TEXT_BYTES ? MAX_TEXT_BYTES : value < -MAX_TEXT_BYTES ? -MAX_TEXT_BYTES : (int)value;
}

/* Prints the conversion that starts at a '%', and returns what follows it. The host's printf gets a format
 * that is built here, never the kernel's own. */
static const char *print_conversion(caller *c, const char *start)
{
    const char *at = start + 1;
    int flag_count = (int)strspn(at, "-+ #0");
    at += flag_count;
    int width = take_field(c, &at, 0), precision = -1;
    if (*at == '.') {
        at++;
        precision = take_field(c, &at, 0);
    }
    size_t short_count = strspn(at, "h"), long_count = strspn(at, "lzjt");
    at += short_count + long_count;
    bool is_integer = *at && strchr("diuoxX", *at);
    char format[24], text[MAX_TEXT_BYTES];
    snprintf(format, sizeof format, "%%%.*s*.*%s%c", flag_count < 8 ? flag_count : 8, start + 1,
             is_integer ? "ll" : "", *at);
    if (is_integer) {
        ptx_type unsigned_type = long_count        ? TYPE_u64
                                 : short_count > 1 ? TYPE_u8
                                 : short_count     ? TYPE_u16
                                                   : TYPE_u32;
        ptx_type type = strchr("di", *at) ? unsigned_type - TYPE_u8 + TYPE_s8 : unsigned_type;
        printf(format, width, precision, (long long)extended(next_value(c, long_count ? 8 : 4), type));
    } else if (*at && strchr("fFeEgGaA", *at)) {
        printf(format, width, precision, bits_double(next_value(c, 8)));
    } else if (*at == 'c') {
        printf(format, width, precision, (int)(uint8_t)next_value(c, 4));
    } else if (*at == 'p') {
        printf(format, width, precision, host_pointer(next_value(c, 8)));
    } else if (*at == 's') {
        uint64_t address = next_value(c, 8);
        if (address)
            load_text(c, address, text,
                      precision >= 0 && precision < MAX_TEXT_BYTES ? (size_t)precision + 1 : sizeof text);
        printf(format, width, precision, address ? text : "(null)");
    } else {
        fwrite(start, 1, *at == '%' ? 1 : at - start + (*at != '\0'), stdout);
        return at + (*at != '\0');
    }
    return at + 1;
}

static void print(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    gh_ptx_wait_for_turn(warp->block);
    EACH_LANE(lane, mask) {
        caller c = {warp, i, lane, 0};
        char format[MAX_TEXT_BYTES];
        c.next_value = argument(&c, 1);
        load_text(&c, argument(&c, 0), format, sizeof format);
        uint32_t count = 0;
        for (const char *at = format; *at;) {
            uint64_t before = c.next_value;
            gh_ptx_check_stop(warp->block->worker);
            if (*at == '%')
                at = print_conversion(&c, at);
            else
                putchar(*at++);
            count += c.next_value != before;
        }
        const ptx_operand *result = group_at(i, CALL_RESULTS);
        if (group_size(i, CALL_RESULTS) && result->number >= sizeof count)
            memcpy(passed_bytes(warp->frame, result, lane), &count, sizeof count);
    }
    fflush(stdout);
}

static void fail_assertion(ptx_warp *warp, const ptx_instruction *i, uint32_t mask)
{
    caller c = {warp, i, __builtin_ctz(mask), 0};
    char condition[400];
    load_text(&c, argument(&c, 0), condition, sizeof condition);
    gh_ptx_fail(warp, i, GH_PTX_FAILED_ASSERTION, "the assertion '%s' failed in %s", condition,
                gh_ptx_lane_text(warp, c.lane).text);
}

ptx_handler *gh_ptx_system_function(const char *name, size_t length, unsigned argument_count)
{
    if (length == strlen("vprintf") && memcmp(name, "vprintf", length) == 0 && argument_count == 2)
        return print;
    if (length == strlen("__assertfail") && memcmp(name, "__assertfail", length) == 0 && argument_count == 5)
        return fail_assertion;
    return NULL;
}
