/* Numbers, and the constant expressions that inline assembly makes of them. */
#include "device/ptx/formats.h"
#include "device/ptx/reader.h"

#include <inttypes.h>
#include <locale.h>

/* A script may have set a locale with a decimal comma. */
static double decimal_number(ptx_reader *r, const char *text, char **end)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    if (!plain)
        gh_ptx_lack_memory(r);
    double value = strtod_l(text, end, plain);
    freelocale(plain);
    return value;
}

static ptx_literal number(ptx_reader *r)
{
    ptx_token token = r->token;
    if (token.kind != TOKEN_NUMBER)
        gh_ptx_reject(r, "expected a number before '%.*s'", SHOWN(token));
    char prefix = token.text[0] == '0' && token.length > 2 ? token.text[1] | 32 : 0, *end;
    ptx_literal literal = {0, prefix == 'f' ? TYPE_f32 : prefix == 'd' ? TYPE_f64 : TYPE_s64};
    if (prefix == 'f' || prefix == 'd' || prefix == 'b') {
        literal.bits = strtoull(token.text + 2, &end, prefix == 'b' ? 2 : 16);
    } else {
        literal.bits = strtoull(token.text, &end, 0);
        if (*end == '.' || (*end | 32) == 'e')
            literal = (ptx_literal){double_bits(decimal_number(r, token.text, &end)), TYPE_f64};
    }
    if (end + (*end == 'U') != token.text + token.length)
        gh_ptx_reject(r, "'%.*s' is no number", SHOWN(token));
    gh_ptx_take(r);
    return literal;
}

static ptx_literal expression(ptx_reader *r, int least_precedence, int depth);

static ptx_literal term(ptx_reader *r, int depth)
{
    if (depth > GH_PTX_MAX_NESTING)
        gh_ptx_reject(r, "an expression is nested more than %d deep", GH_PTX_MAX_NESTING);
    if (gh_ptx_accept(r, "WARP_SZ"))
        return (ptx_literal){LANES, TYPE_s64};
    if (r->token.kind != TOKEN_MARK || !strchr("(+-~!", r->token.text[0]))
        return number(r);
    char mark = gh_ptx_take(r).text[0];
    ptx_literal value = mark == '(' ? expression(r, 1, depth + 1) : term(r, depth + 1);
    if (mark == '(')
        gh_ptx_expect(r, ")");
    else if (mark == '-')
        value.bits = is_float(value.type) ? value.bits ^ sign_bit(value.type) : -value.bits;
    else if (mark != '+')
        value.bits = mark == '~' ? ~value.bits : !value.bits;
    return value;
}

static int precedence(ptx_token token)
{
    static const char *const levels[] = {"|", "^", "&", "<>", "+-", "*/"};
    bool is_operator = token.kind == TOKEN_MARK && (token.length == 2 || !strchr("<>", token.text[0]));
    for (int level = 0; is_operator && level < 6; level++)
        if (strchr(levels[level], token.text[0]))
            return level + 1;
    return 0;
}

static uint64_t apply(char mark, uint64_t a, uint64_t b)
{
    switch (mark) {
    case '|':
        return a | b;
    case '^':
        return a ^ b;
    case '&':
        return a & b;
    case '<':
        return a << b % 64;
    case '>':
        return (uint64_t)((int64_t)a >> b % 64);
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    default:
        return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    }
}

static ptx_literal expression(ptx_reader *r, int least_precedence, int depth)
{
    ptx_literal value = term(r, depth);
    for (int level; (level = precedence(r->token)) >= least_precedence;) {
        char mark = gh_ptx_take(r).text[0];
        ptx_literal other = expression(r, level + 1, depth + 1);
        if (is_float(value.type) || is_float(other.type))
            gh_ptx_refuse(r, "arithmetic on floating-point literals");
        if (mark == '/' && other.bits == 0)
            gh_ptx_reject(r, "a constant is divided by zero");
        value.bits = apply(mark, value.bits, other.bits);
    }
    return value;
}

ptx_literal gh_ptx_take_literal(ptx_reader *r)
{
    return expression(r, 1, 0);
}

uint64_t gh_ptx_take_count(ptx_reader *r, uint64_t most, const char *what)
{
    ptx_literal literal = gh_ptx_take_literal(r);
    if (is_float(literal.type) || literal.bits > most)
        gh_ptx_reject(r, "%s must be a whole number up to %" PRIu64, what, most);
    return literal.bits;
}

uint64_t gh_ptx_take_displacement(ptx_reader *r)
{
    return gh_ptx_is(r->token, "+") || gh_ptx_is(r->token, "-") ? gh_ptx_take_literal(r).bits : 0;
}

uint64_t gh_ptx_take_literal_as(ptx_reader *r, ptx_type type)
{
    ptx_literal literal = gh_ptx_take_literal(r);
    if (is_float(type) && !is_float(literal.type))
        gh_ptx_reject(r, "a .%s cannot be given as a whole number", gh_ptx_types[type].name);
    ptx_type wanted = type == TYPE_b32 ? TYPE_f32 : type == TYPE_b64 ? TYPE_f64 : type;
    if (!is_float(literal.type) || literal.type == wanted || !is_float(wanted) || is_pair(wanted))
        return literal.bits;
    return gh_ptx_narrow(gh_ptx_widen(literal.bits, literal.type), wanted, ROUND_NEAREST);
}
