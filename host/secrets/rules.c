#include "secrets/rules.h"

#include "base/status.h"
#include "secrets/patterns.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_NAME_BYTES = 200,
    PIN_BYTES = 4,
    RANDOM_BYTES = 16,
    DISTINCTIVE_BYTES = 8,
    DISTINCTIVE_WORD_BYTES = 12
};

/* A search that fails counts as a match, which errs towards withholding. */
static bool name_matches(int which, const char *words)
{
    gh_slice groups[GROUP_COUNT];
    return gh_pattern_search(which, (gh_slice){words, strlen(words)}, 0, groups) != GH_OK || groups[0].text;
}

/* "--hf-token", "HF_TOKEN" and "hfToken" all give "hf_token". */
static void spell_words(gh_slice name, char words[MAX_NAME_BYTES])
{
    size_t length = 0;
    for (size_t i = 0; i < name.size_bytes && length + 2 < MAX_NAME_BYTES; i++) {
        unsigned char c = (unsigned char)name.text[i];
        if (length > 0 && (!isalnum(c) || (isupper(c) && islower((unsigned char)name.text[i - 1]))))
            words[length++] = '_';
        if (isalnum(c))
            words[length++] = (char)tolower(c);
    }
    words[length] = '\0';
}

static int is_in_number(int c)
{
    return isdigit(c) || c == '.' || c == '-' || c == 'e';
}

static int is_in_plain_words(int c)
{
    return islower(c) || c == ' ' || c == '_' || c == '.' || c == '-';
}

static bool is_one_of(gh_slice value, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == value.size_bytes && strncasecmp(*words, value.text, value.size_bytes) == 0)
            return true;
    return false;
}

/* Nothing, a switch, or what stands in for a value: $TOKEN, ${TOKEN}, %s or our own mark. */
static bool is_no_value(gh_slice value)
{
    static const char *const words[] = {"",    "true", "false", "none", "null", "nil", "yes", "no", "on",
                                        "off", "0",    "1",     "%s",   "%q",   "{}",  "...", NULL};
    if (is_one_of(value, words))
        return true;
    gh_slice rest = {value.text + 1, value.size_bytes - 1};
    bool is_variable = value.text[0] == '$' && rest.size_bytes > 0 &&
                       (rest.text[0] == '{' || rest.text[0] == '(' ||
                        (isupper((unsigned char)rest.text[0]) && count_of(rest, islower) == 0));
    return is_variable || (value.size_bytes > strlen(GH_WITHHELD_START) &&
                           memcmp(value.text, GH_WITHHELD_START, strlen(GH_WITHHELD_START)) == 0);
}

bool gh_rules_is_distinctive(gh_slice value, gh_setting setting)
{
    size_t size = value.size_bytes, digits = count_of(value, isdigit);
    if (count_of(value, is_in_plain_words) == size)
        return size >= (setting == GH_AS_ARGUMENT ? DISTINCTIVE_BYTES + 1 : DISTINCTIVE_WORD_BYTES);
    return size >= DISTINCTIVE_BYTES || (size >= 6 && digits > 0 && digits < size);
}

bool gh_rules_may_be_in_a_word(gh_slice value)
{
    size_t size = value.size_bytes;
    bool is_uniform = count_of(value, is_in_plain_words) == size || count_of(value, isdigit) == size ||
                      gh_pattern_matches(PLAIN_WORD, value);
    return size < (is_uniform ? DISTINCTIVE_WORD_BYTES : DISTINCTIVE_BYTES);
}

/* In a sentence, what follows "--token" or "password:" is mostly the next word. */
static bool is_unlike_words(gh_slice value)
{
    size_t size = value.size_bytes, digits = count_of(value, isdigit);
    bool is_mixed = count_of(value, isupper) > 1 && count_of(value, islower) > 0;
    return count_of(value, isspace) == 0 && count_of(value, is_in_number) < size && value.text[0] != '-' &&
           ((size >= 6 && digits > 0) || (size >= DISTINCTIVE_BYTES && is_mixed) || size >= 20);
}

static bool looks_random(gh_slice value)
{
    return value.size_bytes >= RANDOM_BYTES && count_of(value, isdigit) >= 3 &&
           count_of(value, isalpha) >= 3 &&
           count_of(value, isalnum) >= value.size_bytes - value.size_bytes / 8 && value.text[0] != '/';
}

/* Most numbers are counts, sizes and a model's tokens, so the name must be plain. */
static bool is_secret_number(const char *words, gh_slice value, gh_setting setting)
{
    if (value.size_bytes < PIN_BYTES)
        return setting != GH_AS_PROSE && name_matches(PASSWORD, words);
    return name_matches(PASSWORD, words) || name_matches(PIN, words) ||
           (name_matches(ALWAYS, words) && !strstr(words, "tokens")) ||
           (name_matches(SHORT, words) && !gh_pattern_matches(SIZE_OR_PATH, value));
}

bool gh_rules_say_secret(gh_slice name, gh_slice value, gh_setting setting)
{
    if (is_no_value(value) || (setting != GH_AS_ARGUMENT && gh_pattern_matches(PLACEHOLDER, value)))
        return false;
    char words[MAX_NAME_BYTES];
    spell_words(name, words);
    bool is_numeral = setting == GH_AS_NUMBER_IN_CODE || count_of(value, isdigit) == value.size_bytes;
    if (is_numeral && is_secret_number(words, value, setting))
        return true;
    if (setting == GH_AS_NUMBER_IN_CODE || (setting == GH_AS_PROSE && !is_unlike_words(value)))
        return false;
    if (name_matches(ALWAYS, words))
        return true;
    bool stands_out =
        setting == GH_AS_ARGUMENT || (gh_rules_is_distinctive(value, setting) && !count_of(value, isspace));
    if (name_matches(LIKELY, words)) {
        bool is_number = value.size_bytes <= 6 && count_of(value, is_in_number) == value.size_bytes;
        bool is_models = value.text[0] == '<' || value.text[0] == '[' || is_number ||
                         gh_pattern_matches(PLAIN_WORD, value);
        return stands_out && !is_models;
    }
    return (stands_out && name_matches(SHORT, words) && !gh_pattern_matches(SIZE_OR_PATH, value)) ||
           (name_matches(DOUBTFULLY, words) && gh_pattern_matches(PASSWORD_LIKE, value)) ||
           (looks_random(value) && name_matches(POSSIBLY, words));
}

gh_status gh_rules_find_home(gh_slice text, size_t from, bool is_anyones, gh_finding *out)
{
    gh_slice groups[GROUP_COUNT];
    GH_TRY(gh_pattern_search(is_anyones ? EVERY_HOME : OWN_HOME, text, from, groups));
    size_t start = groups[0].text ? (size_t)(groups[0].text - text.text) : 0;
    *out = (gh_finding){.start = start, .end = start + groups[0].size_bytes};
    return GH_OK;
}
