/* Decodes one instruction: finds its row among the opcodes, and reads the operands that the row lists. */
#include "device/ptx/decoder.h"

#include <stdio.h>

enum { MAX_OPCODE_BYTES = 200, MAX_LIST = 64, MAX_OPERANDS = 1 << 15 };

const ptx_opcode *const gh_ptx_opcode_tables[] = {gh_ptx_integer_opcodes,
                                                  gh_ptx_bit_opcodes,
                                                  gh_ptx_float_opcodes,
                                                  gh_ptx_comparison_opcodes,
                                                  gh_ptx_conversion_opcodes,
                                                  gh_ptx_move_opcodes,
                                                  gh_ptx_load_opcodes,
                                                  gh_ptx_atomic_opcodes,
                                                  gh_ptx_branch_opcodes,
                                                  gh_ptx_call_opcodes,
                                                  gh_ptx_warp_opcodes,
                                                  gh_ptx_barrier_opcodes,
                                                  gh_ptx_mbarrier_opcodes,
                                                  gh_ptx_copy_opcodes,
                                                  gh_ptx_matrix_opcodes,
                                                  gh_ptx_video_opcodes,
                                                  NULL};

#define X(name) #name,
static const char *const modifier_names[] = {PTX_MODIFIERS(X)};
#undef X

/* What users call the instructions that are left out. */
static const char *const features[][2] = {
    {"wgmma", "Hopper's warpgroup products"},
    {"tcgen05", "Blackwell's tensor cores"},
    {"cp.async.bulk", "TMA"},
    {"cp.reduce", "TMA"},
    {"tensormap", "TMA"},
    {"tex", "textures"},
    {"tld4", "textures"},
    {"txq", "textures"},
    {"suld", "surfaces"},
    {"sust", "surfaces"},
    {"sured", "surfaces"},
    {"suq", "surfaces"},
    {"barrier.cluster", "clusters"},
    {"mapa", "clusters"},
    {"getctarank", "clusters"},
    {"mma.sp", "sparse products"},
    {"alloca", "a stack that grows at run time"},
    {"stacksave", "a stack that grows at run time"},
};

static bool starts_with(const char *opcode, const char *name)
{
    size_t length = strlen(name);
    return strncmp(opcode, name, length) == 0 &&
           (opcode[length] == '.' || opcode[length] == ':' || !opcode[length]);
}

static _Noreturn void refuse_opcode(ptx_reader *r, const char *opcode)
{
    for (size_t i = 0; i < sizeof features / sizeof *features; i++)
        if (starts_with(opcode, features[i][0]))
            gh_ptx_refuse(r, "%s (%s)", opcode, features[i][1]);
    gh_ptx_refuse(r, "the instruction %s", opcode);
}

static bool has_word(const char *words, const char *word, size_t length)
{
    for (const char *at = words; *at; at += strspn(at, " ")) {
        size_t own_length = strcspn(at, " ");
        if (length > 0 && own_length == length && memcmp(at, word, length) == 0)
            return true;
        at += own_length;
    }
    return false;
}

static bool row_takes(const ptx_opcode *row, const char *opcode)
{
    if (!starts_with(opcode, row->name))
        return false;
    for (const char *at = opcode + strlen(row->name); *at; at += 1 + strcspn(at + 1, "."))
        if (!has_word(row->words, at + 1, strcspn(at + 1, ".")))
            return false;
    return true;
}

const ptx_opcode *gh_ptx_find_opcode(const char *opcode)
{
    for (const ptx_opcode *const *table = gh_ptx_opcode_tables; *table; table++)
        for (const ptx_opcode *row = *table; row->name; row++)
            if (row_takes(row, opcode))
                return row;
    return NULL;
}

/* The words of the row's own name count too, as the "a" of wmma.load.a does. */
static ptx_instruction decode_words(const ptx_opcode *row, const char *opcode)
{
    ptx_instruction i = {.run = row->run ? row->run : gh_ptx_each_lane,
                         .formula = row->formula,
                         .role = row->role,
                         .repeats = 1};
    size_t type_count = 0, layout_count = 0;
    for (const char *at = strchrnul(opcode, '.'); *at; at = strchrnul(at, '.')) {
        size_t length = strcspn(++at, ".");
        ptx_type type = gh_ptx_type_named(at, length);
        if (type && type_count < 4)
            i.types[type_count++] = type;
        else if (length == 2 && (at[0] == 'v' || at[0] == 'x') && at[1] >= '1' && at[1] <= '8')
            i.repeats = at[1] - '0';
        else if (has_word("row col", at, length) && layout_count < 2)
            i.is_column_major[layout_count++] = at[0] == 'c';
        else if (at[0] == 'm' && at[1] >= '0' && at[1] <= '9')
            sscanf(at, "m%hun%huk%hu", &i.m, &i.n, &i.k);
        else if (!i.space)
            i.space = gh_ptx_space_named(at, length);
        for (int modifier = 0; modifier < MODIFIER_COUNT; modifier++)
            i.modifiers[modifier / 64] |= (uint64_t)has_word(modifier_names[modifier], at, length)
                                          << modifier % 64;
    }
    if (i.types[0] == TYPE_b128) {
        i.types[0] = TYPE_b64;
        i.repeats *= 2;
    }
    return i;
}

static ptx_template find_template(ptx_decoder *d, const char *opcode)
{
    uint32_t number = gh_intern_find(&d->opcodes, opcode, strlen(opcode));
    if (number)
        return d->templates.items[number - 1];
    const ptx_opcode *row = gh_ptx_find_opcode(opcode);
    if (!row)
        refuse_opcode(&d->r, opcode);
    if (d->templates.count == GH_PTX_MAX_OPCODES)
        gh_ptx_reject(&d->r, "the kernel has more than %d different opcodes", GH_PTX_MAX_OPCODES);
    ptx_template found = {row, gh_ptx_fast_handler(opcode), decode_words(row, opcode)};
    if (found.instruction.types[1] && !strpbrk(row->form, "bL")) /* such as Blackwell's add.f32.f16 */
        refuse_opcode(&d->r, opcode);
    APPEND(&d->r, d->templates, found);
    if (!gh_intern(&d->opcodes, opcode, strlen(opcode)))
        gh_ptx_lack_memory(&d->r);
    return found;
}

static void add(ptx_decoder *d, ptx_operand operand)
{
    if (++d->operand_count > GH_PTX_MAX_OPERANDS)
        gh_ptx_reject(&d->r, "the kernel has more than %d operands", GH_PTX_MAX_OPERANDS);
    APPEND(&d->r, d->operands, operand);
}

static void add_label(ptx_decoder *d, ptx_token name)
{
    APPEND(&d->r, d->label_uses, ((ptx_label_use){name, d->scope, (uint32_t)d->operands.count}));
    add(d, (ptx_operand){.offset = SLOT_TRUE});
}

static void read_targets(ptx_decoder *d)
{
    ptx_token name = gh_ptx_take_word(&d->r);
    const ptx_symbol *list = gh_ptx_find(d, d->scope, name);
    if (!list || list->kind != SYMBOL_TARGETS)
        gh_ptx_reject(&d->r, "'%.*s' is no list of branch targets", SHOWN(name));
    for (uint32_t at = 0; at < list->count; at++)
        add_label(d, d->listed_targets.items[list->position + at]);
}

static ptx_type doubled(ptx_type type)
{
    bool is_short = bits_of(type) == 16;
    return is_signed(type) ? (is_short ? TYPE_s32 : TYPE_s64) : is_short ? TYPE_u32 : TYPE_u64;
}

/* NO_TYPE leaves a register its own. */
static ptx_type type_for(char letter, const ptx_instruction *i)
{
    switch (letter) {
    case 'd':
    case 'a':
        return i->types[0];
    case 'b':
        return i->types[1];
    case 'w':
    case 'W':
        return doubled(i->types[0]);
    case 'n':
    case 'u':
        return TYPE_u32;
    case 'U':
        return TYPE_u64;
    case 'p':
    case 'q':
        return TYPE_pred;
    case 'A':
    case 'D':
        return i->role == ROLE_PLAIN ? NO_TYPE : i->types[0];
    default:
        return NO_TYPE;
    }
}

/* mov packs and unpacks a list, whose items share its type's bits. */
static ptx_type type_of_part(ptx_reader *r, ptx_type whole)
{
    ptx_token start = r->token;
    unsigned count = 1;
    while (!gh_ptx_is(r->token, "}") && count <= MAX_LIST)
        count += gh_ptx_is(gh_ptx_take(r), ",");
    r->token = start;
    unsigned bits = bits_of(whole) % count ? 0 : bits_of(whole) / count;
    if (count > 1 && bits != 8 && bits != 16 && bits != 32)
        gh_ptx_reject(r, "a .%s does not have %u parts", gh_ptx_types[whole].name, count);
    return count == 1 ? whole : bits == 8 ? TYPE_b8 : bits == 16 ? TYPE_b16 : TYPE_b32;
}

static void read_values(ptx_decoder *d, const ptx_instruction *i, char letter, bool takes_predicate)
{
    ptx_reader *r = &d->r;
    bool is_written = strchr("dwnqD", letter), is_list = gh_ptx_accept(r, "{");
    ptx_type type = type_for(letter, i);
    if (!type && !strchr("ADLx", letter))
        gh_ptx_reject(r, "the instruction lacks a type");
    if (HAS(i, b128) && !is_list && strchr("ADa", letter)) {
        ptx_token name = gh_ptx_take_word(r);
        add(d, gh_ptx_half_of(d, name, 0, is_written));
        add(d, gh_ptx_half_of(d, name, 1, is_written));
        return;
    }
    if (is_list && i->role == ROLE_OFFSET && !HAS(i, b128))
        type = type_of_part(r, type);
    unsigned count = 0, most = is_list && strchr("ADL", letter) ? MAX_LIST : 1;
    do
        add(d, is_written ? gh_ptx_take_destination(d, type) : gh_ptx_take_source(d, type));
    while (++count < most && gh_ptx_accept(r, ","));
    if (is_list)
        gh_ptx_expect(r, "}");
    else if (is_written && takes_predicate && gh_ptx_accept(r, "|"))
        add(d, gh_ptx_take_destination(d, TYPE_pred));
}

static void end_group(ptx_decoder *d, ptx_instruction *i, size_t first)
{
    if (d->operands.count - first > MAX_OPERANDS)
        gh_ptx_reject(&d->r, "an instruction has more than %d operands", MAX_OPERANDS);
    i->group_start[++i->group_count] = (uint16_t)(d->operands.count - first);
}

static void read_passed(ptx_decoder *d, bool is_written)
{
    ptx_reader *r = &d->r;
    if (gh_ptx_accept(r, ")"))
        return;
    do {
        bool is_named = is_written || r->token.kind == TOKEN_WORD;
        ptx_type literals_type = strncasecmp(r->token.text, "0f", 2) == 0 ? TYPE_f32 : TYPE_b64;
        ptx_operand operand =
            is_named ? gh_ptx_passed(d, gh_ptx_take_word(r)) : gh_ptx_take_source(d, literals_type);
        operand.is_written = is_written && !operand.number;
        add(d, operand);
    } while (gh_ptx_accept(r, ","));
    gh_ptx_expect(r, ")");
}

/* call (RESULTS), FUNCTION, (ARGUMENTS), PROTOTYPE, of which only the function is needed. */
static void read_call(ptx_decoder *d, ptx_instruction *i, size_t first)
{
    ptx_reader *r = &d->r;
    if (gh_ptx_accept(r, "(")) {
        read_passed(d, true);
        gh_ptx_expect(r, ",");
    }
    end_group(d, i, first);
    ptx_token name = r->token;
    const ptx_symbol *function = gh_ptx_find(d, d->scope, name);
    bool is_direct = function && function->kind == SYMBOL_FUNCTION;
    if (is_direct)
        gh_ptx_take(r);
    else
        add(d, gh_ptx_take_source(d, TYPE_u64));
    end_group(d, i, first);
    while (gh_ptx_accept(r, ",")) {
        if (gh_ptx_accept(r, "("))
            read_passed(d, false);
        else
            gh_ptx_take_word(r);
    }
    end_group(d, i, first);
    if (!is_direct)
        d->has_indirect_calls = true;
    else if (function->text.text && !function->is_kernel)
        i->target = gh_ptx_need_function(d, function);
    else if (!(i->run = gh_ptx_system_function(name.text, name.length, group_size(i, CALL_ARGUMENTS))))
        gh_ptx_refuse(r, "a call of %.*s, which is not in this module,", SHOWN(name));
}

static void read_operands(ptx_decoder *d, ptx_instruction *i, const char *form, size_t first)
{
    ptx_reader *r = &d->r;
    bool is_optional = false;
    for (const char *letter = form; *letter; letter++) {
        if (*letter == '?' || *letter == '|') {
            is_optional |= *letter == '?';
            continue;
        }
        if (is_optional && gh_ptx_is(r->token, ";"))
            return;
        if (i->group_count > 0)
            gh_ptx_expect(r, ",");
        uint8_t unused_space, *space = strchr(form, 'm') == letter ? &i->space : &unused_space;
        if (*letter == 'm')
            add(d, gh_ptx_take_address(d, space));
        else if (*letter == 'l')
            add_label(d, gh_ptx_take_word(r));
        else if (*letter == 't')
            read_targets(d);
        else
            read_values(d, i, *letter, letter[1] == '|');
        end_group(d, i, first);
    }
}

static bool has_exact_widths(const ptx_instruction *i)
{
    for (const ptx_operand *o = i->operands; o < i->operands + operand_count(i); o++)
        if (o->is_negated || o->displacement || (o->width && o->width != (bits_of(o->type) > 32 ? 8 : 4)))
            return false;
    return operand_count(i) == i->group_count;
}

static void take_opcode(ptx_reader *r, char opcode[MAX_OPCODE_BYTES])
{
    size_t length = 0;
    for (ptx_token part = gh_ptx_take_word(r);; part = gh_ptx_take(r)) {
        if (length + part.length >= MAX_OPCODE_BYTES)
            gh_ptx_reject(r, "'%.*s' is no instruction", SHOWN(part));
        memcpy(opcode + length, part.text, part.length);
        opcode[length += part.length] = '\0';
        if (r->token.kind != TOKEN_DIRECTIVE)
            return;
    }
}

void gh_ptx_append_instruction(ptx_decoder *d, ptx_instruction i)
{
    if (d->kernel->code.count == GH_PTX_MAX_INSTRUCTIONS)
        gh_ptx_reject(&d->r, "the kernel has more than %d instructions", GH_PTX_MAX_INSTRUCTIONS);
    APPEND(&d->r, d->kernel->code, i);
}

void gh_ptx_read_instruction(ptx_decoder *d)
{
    ptx_reader *r = &d->r;
    uint32_t line = gh_ptx_line_number(d, r->source), outer_line = gh_ptx_line_number(d, d->outer_source);
    ptx_operand guard =
        gh_ptx_accept(r, "@") ? gh_ptx_take_source(d, TYPE_pred) : (ptx_operand){.offset = SLOT_TRUE};
    if (guard.bank != BANK_REGISTERS)
        gh_ptx_reject(r, "a guard must be a register");
    char opcode[MAX_OPCODE_BYTES];
    take_opcode(r, opcode);
    ptx_template found = find_template(d, opcode);
    ptx_instruction i = found.instruction;
    i.line = line;
    i.outer_line = outer_line;
    i.guard = guard.offset;
    i.guard_flip = guard.is_negated ? ALL_LANES : 0;

    size_t first = d->operands.count;
    if (found.row->form[0] == 'c')
        read_call(d, &i, first);
    else
        read_operands(d, &i, found.row->form, first);
    if (i.space == SPACE_PARAM && !d->is_in_kernel)
        i.space = SPACE_LOCAL;
    if (i.group_count > 0) {
        i.operands = d->operands.items ? d->operands.items + first : NULL;
        if (gh_ptx_is(r->token, ",") || (found.row->prepare && !found.row->prepare(&i, d->kernel)))
            gh_ptx_refuse(r, "this form of %s", opcode);
        if (found.fast && i.run == found.instruction.run && has_exact_widths(&i))
            i.run = found.fast;
    }
    gh_ptx_expect(r, ";");
    APPEND(r, d->first_operands, (uint32_t)first);
    gh_ptx_append_instruction(d, i);
}
