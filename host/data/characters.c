/* Debian 12's Oniguruma follows Unicode 14 and its utf8proc 15. In tokenizers 0.23, patterns follow Unicode
 * 16, Digits 17 and NFC 9. The ranges here are those differences, and
 * tests/reference/compare_tokenizer_json.py finds any that is missing. */
#include "data/characters.h"

#include "base/utf8.h"

#include <utf8proc.h>

typedef struct range {
    int32_t first, last;
} range;

typedef enum category { LU, LL, LM, LO, HAN, MN, MC, ND, NO, PD, PO, SM, SO, CF } category;

typedef struct recent_range {
    int32_t first, last;
    category category;
} recent_range;

/* For each category, an old character of three bytes where one is needed, and one of four. */
static const int32_t STAND_INS[][2] = {
    [LU] = {0x2C00, 0x10400}, [LL] = {0x2C30, 0x10428}, [LM] = {0, 0x16B40},      [LO] = {0, 0x10000},
    [HAN] = {0, 0x20000},     [MN] = {0x0816, 0x10A01}, [MC] = {0x1B04, 0x11000}, [ND] = {0, 0x104A0},
    [NO] = {0, 0x10107},      [PD] = {0, 0x10EAD},      [PO] = {0x0830, 0x10100}, [SM] = {0, 0x1D6C1},
    [SO] = {0x2400, 0x1D000}, [CF] = {0, 0x13430}};

/* The characters that came, or changed their category, in Unicode 15 and 16. */
static const recent_range RECENT[] = {
    {0x0897, 0x0897, MN},    {0x0CF3, 0x0CF3, MC},    {0x0ECE, 0x0ECE, MN},   {0x1B4E, 0x1B4F, PO},
    {0x1B7F, 0x1B7F, PO},    {0x1C89, 0x1C89, LU},    {0x1C8A, 0x1C8A, LL},   {0x2427, 0x2429, SO},
    {0x2FFC, 0x2FFF, SO},    {0x31E4, 0x31E5, SO},    {0x31EF, 0x31EF, SO},   {0xA7CB, 0xA7CC, LU},
    {0xA7CD, 0xA7CD, LL},    {0xA7DA, 0xA7DA, LU},    {0xA7DB, 0xA7DB, LL},   {0xA7DC, 0xA7DC, LU},
    {0x105C0, 0x105F3, LO},  {0x10D40, 0x10D49, ND},  {0x10D4A, 0x10D4D, LO}, {0x10D4E, 0x10D4E, LM},
    {0x10D4F, 0x10D4F, LO},  {0x10D50, 0x10D65, LU},  {0x10D69, 0x10D6D, MN}, {0x10D6E, 0x10D6E, PD},
    {0x10D6F, 0x10D6F, LM},  {0x10D70, 0x10D85, LL},  {0x10D8E, 0x10D8F, SM}, {0x10EC2, 0x10EC4, LO},
    {0x10EFC, 0x10EFF, MN},  {0x1123F, 0x11240, LO},  {0x11241, 0x11241, MN}, {0x11380, 0x11389, LO},
    {0x1138B, 0x1138B, LO},  {0x1138E, 0x1138E, LO},  {0x11390, 0x113B5, LO}, {0x113B7, 0x113B7, LO},
    {0x113B8, 0x113BA, MC},  {0x113BB, 0x113C0, MN},  {0x113C2, 0x113C2, MC}, {0x113C5, 0x113C5, MC},
    {0x113C7, 0x113CA, MC},  {0x113CC, 0x113CD, MC},  {0x113CE, 0x113CE, MN}, {0x113CF, 0x113CF, MC},
    {0x113D0, 0x113D0, MN},  {0x113D1, 0x113D1, LO},  {0x113D2, 0x113D2, MN}, {0x113D3, 0x113D3, LO},
    {0x113D4, 0x113D5, PO},  {0x113D7, 0x113D8, PO},  {0x113E1, 0x113E2, MN}, {0x116D0, 0x116E3, ND},
    {0x1171E, 0x1171E, MC},  {0x11B00, 0x11B09, PO},  {0x11BC0, 0x11BE0, LO}, {0x11BE1, 0x11BE1, PO},
    {0x11BF0, 0x11BF9, ND},  {0x11F00, 0x11F01, MN},  {0x11F02, 0x11F02, LO}, {0x11F03, 0x11F03, MC},
    {0x11F04, 0x11F10, LO},  {0x11F12, 0x11F33, LO},  {0x11F34, 0x11F35, MC}, {0x11F36, 0x11F3A, MN},
    {0x11F3E, 0x11F3F, MC},  {0x11F40, 0x11F40, MN},  {0x11F41, 0x11F41, MC}, {0x11F42, 0x11F42, MN},
    {0x11F43, 0x11F4F, PO},  {0x11F50, 0x11F59, ND},  {0x11F5A, 0x11F5A, MN}, {0x1342F, 0x1342F, LO},
    {0x13439, 0x1343F, CF},  {0x13440, 0x13440, MN},  {0x13441, 0x13446, LO}, {0x13447, 0x13455, MN},
    {0x13460, 0x143FA, LO},  {0x16100, 0x1611D, LO},  {0x1611E, 0x16129, MN}, {0x1612A, 0x1612C, MC},
    {0x1612D, 0x1612F, MN},  {0x16130, 0x16139, ND},  {0x16D40, 0x16D42, LM}, {0x16D43, 0x16D6A, LO},
    {0x16D6B, 0x16D6C, LM},  {0x16D6D, 0x16D6F, PO},  {0x16D70, 0x16D79, ND}, {0x18CFF, 0x18CFF, LO},
    {0x1B132, 0x1B132, LO},  {0x1B155, 0x1B155, LO},  {0x1CC00, 0x1CCEF, SO}, {0x1CCF0, 0x1CCF9, ND},
    {0x1CD00, 0x1CEB3, SO},  {0x1D2C0, 0x1D2D3, NO},  {0x1DF25, 0x1DF2A, LL}, {0x1E030, 0x1E06D, LM},
    {0x1E08F, 0x1E08F, MN},  {0x1E4D0, 0x1E4EA, LO},  {0x1E4EB, 0x1E4EB, LM}, {0x1E4EC, 0x1E4EF, MN},
    {0x1E4F0, 0x1E4F9, ND},  {0x1E5D0, 0x1E5ED, LO},  {0x1E5EE, 0x1E5EF, MN}, {0x1E5F0, 0x1E5F0, LO},
    {0x1E5F1, 0x1E5FA, ND},  {0x1E5FF, 0x1E5FF, PO},  {0x1F6DC, 0x1F6DC, SO}, {0x1F774, 0x1F776, SO},
    {0x1F77B, 0x1F77F, SO},  {0x1F7D9, 0x1F7D9, SO},  {0x1F8B2, 0x1F8BB, SO}, {0x1F8C0, 0x1F8C1, SO},
    {0x1FA75, 0x1FA77, SO},  {0x1FA87, 0x1FA89, SO},  {0x1FA8F, 0x1FA8F, SO}, {0x1FAAD, 0x1FAAF, SO},
    {0x1FABB, 0x1FABF, SO},  {0x1FAC6, 0x1FAC6, SO},  {0x1FACE, 0x1FACF, SO}, {0x1FADA, 0x1FADC, SO},
    {0x1FADF, 0x1FADF, SO},  {0x1FAE8, 0x1FAE9, SO},  {0x1FAF7, 0x1FAF8, SO}, {0x1FBCB, 0x1FBEF, SO},
    {0x2B739, 0x2B739, HAN}, {0x2EBF0, 0x2EE5D, HAN}, {0x31350, 0x323AF, HAN}};

/* What NFC must neither move nor compose: the combining marks of Unicode 10 to 14, one vowel sign of that
 * time, and U+11A7, which utf8proc 2.8 loses after a Hangul syllable. */
static const range INERT[] = {
    {0x07FD, 0x07FD},   {0x0898, 0x089F},   {0x08CA, 0x08D3},   {0x09FE, 0x09FE},   {0x0C3C, 0x0C3C},
    {0x0D3B, 0x0D3C},   {0x0EBA, 0x0EBA},   {0x11A7, 0x11A7},   {0x1715, 0x1715},   {0x1ABF, 0x1ACE},
    {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x10D24, 0x10D27}, {0x10EAB, 0x10EAC}, {0x10F46, 0x10F50},
    {0x10F82, 0x10F85}, {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x11839, 0x1183A},
    {0x11930, 0x11930}, {0x1193D, 0x1193E}, {0x11943, 0x11943}, {0x119E0, 0x119E0}, {0x11A34, 0x11A34},
    {0x11A47, 0x11A47}, {0x11A99, 0x11A99}, {0x11D42, 0x11D42}, {0x11D44, 0x11D45}, {0x11D97, 0x11D97},
    {0x16FF0, 0x16FF1}, {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF}};

static const range NUMERALS_OF_UNICODE_17[] = {{0x11DE0, 0x11DE9}, {0x16FF4, 0x16FF6}};

/* The joiners, and the letters in circles and squares. */
static const range SYMBOLS_IN_WORDS[] = {
    {0x200C, 0x200D}, {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}};

static int compare_with_range(const void *code, const void *entry)
{
    int32_t wanted = *(const int32_t *)code;
    range bounds;
    memcpy(&bounds, entry, sizeof bounds);
    return (wanted > bounds.last) - (wanted < bounds.first);
}

/* The entry of a sorted table whose first two fields enclose the code, or NULL. */
#define FIND(table, code)                                                                                    \
    ((code) < (table)[0].first                                                                               \
         ? NULL                                                                                              \
         : bsearch(&(code), table, sizeof(table) / sizeof *(table), sizeof *(table), compare_with_range))

static int32_t stand_in(int32_t code)
{
    enum { SUBSTITUTE = 0x1a };
    const recent_range *recent = FIND(RECENT, code);
    if (recent)
        return STAND_INS[recent->category][code > 0xffff];
    return code < 0 ? SUBSTITUTE : code;
}

gh_character_class gh_class_of(int32_t code)
{
    if ((code >= '\t' && code <= '\r') || code == 0x85)
        return GH_SPACE;
    utf8proc_category_t found = utf8proc_category(stand_in(code));
    if (found >= UTF8PROC_CATEGORY_LU && found <= UTF8PROC_CATEGORY_LO)
        return GH_LETTER;
    if (found >= UTF8PROC_CATEGORY_ND && found <= UTF8PROC_CATEGORY_NO)
        return GH_NUMBER;
    return found >= UTF8PROC_CATEGORY_ZS && found <= UTF8PROC_CATEGORY_ZP ? GH_SPACE : GH_OTHER_CHARACTER;
}

bool gh_is_numeral(int32_t code)
{
    if (code < 0x80)
        return code >= '0' && code <= '9';
    return gh_class_of(code) == GH_NUMBER || FIND(NUMERALS_OF_UNICODE_17, code);
}

bool gh_is_in_word(int32_t code)
{
    utf8proc_category_t found = utf8proc_category(stand_in(code));
    bool is_letter_mark_or_digit = found >= UTF8PROC_CATEGORY_LU && found <= UTF8PROC_CATEGORY_NL;
    return is_letter_mark_or_digit || found == UTF8PROC_CATEGORY_PC || FIND(SYMBOLS_IN_WORDS, code);
}

gh_status gh_text_for_patterns(gh_slice text, char **copy)
{
    *copy = NULL;
    for (size_t at = 0; at < text.size_bytes;) {
        size_t start = at;
        int32_t code = gh_utf8_next(text.text, text.size_bytes, &at), shown = stand_in(code);
        if (shown == code)
            continue;
        if (!*copy) {
            if (!(*copy = malloc(text.size_bytes)))
                return gh_tokenizer_out_of_memory();
            memcpy(*copy, text.text, text.size_bytes);
        }
        utf8proc_encode_char(shown, (uint8_t *)*copy + start);
    }
    return GH_OK;
}

/* Moves *at past the characters that NFC may join to the one before them or change, and says if there were
 * any. */
static bool skip_composable(gh_slice text, size_t *at)
{
    size_t start = *at;
    for (size_t next = start; next < text.size_bytes; *at = next) {
        int32_t code = gh_utf8_next(text.text, text.size_bytes, &next);
        if (code < 0x80 || FIND(INERT, code) || FIND(RECENT, code))
            break;
    }
    return *at > start;
}

/* `composed` has room for three times the text, which is the most that NFC can make of it. */
static gh_status compose(gh_slice text, char *composed, size_t *size_bytes)
{
    uint64_t work = 0;
    for (size_t at = 0; at < text.size_bytes;) {
        size_t start = at;
        bool is_ascii = (uint8_t)text.text[at] < 0x80;
        at += is_ascii;
        if (!skip_composable(text, &at)) {
            if (!is_ascii)
                gh_utf8_next(text.text, text.size_bytes, &at);
            while (start < at)
                composed[(*size_bytes)++] = text.text[start++];
            continue;
        }
        GH_TRY(gh_count_work(&work));
        uint8_t *run;
        utf8proc_ssize_t run_bytes =
            utf8proc_map((const uint8_t *)text.text + start, (utf8proc_ssize_t)(at - start), &run,
                         UTF8PROC_STABLE | UTF8PROC_COMPOSE);
        if (run_bytes < 0)
            return gh_tokenizer_out_of_memory();
        memcpy(composed + *size_bytes, run, (size_t)run_bytes);
        *size_bytes += (size_t)run_bytes;
        free(run);
    }
    return GH_OK;
}

gh_status gh_with_composed(gh_slice text, gh_slice_sink *sink, void *context)
{
    size_t size_bytes = 0;
    char *composed = malloc(3 * text.size_bytes + 1);
    gh_status status = composed ? compose(text, composed, &size_bytes) : gh_tokenizer_out_of_memory();
    if (status == GH_OK)
        status = sink(context, (gh_slice){composed, size_bytes});
    free(composed);
    return status;
}
