#include "secrets/patterns.h"

#include "base/status.h"

#include <limits.h>
#include <pthread.h>
#include <pwd.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* A shape starts a word, which may follow an escape such as \n or %20. Its first four characters are no
 * spaces, which rules out most places before any shape is tried. */
#define WORD_START                                                                                           \
    "(?=[A-Za-z-][\\w:+=-][\\w:/+=-][\\w:/+=.-])(?:(?<![A-Za-z0-9])|(?<=\\\\[nrt]|%[0-9A-F]{2}))"
#define HAS_DIGIT "(?=[\\w+/.-]{0,200}?\\d)"

/* What is secret whatever it is called. The secret is the match, or the part of it after \K. */
static const struct {
    const char *label, *pattern;
} shapes[] = {
    {"HF_TOKEN", "(?:hf|api_org)_(?:oauth_)?[A-Za-z0-9]{20,}+(?!_[a-z])"},
    {"GITHUB_TOKEN", "gh[pousr]_[A-Za-z0-9]{20,}+|github_pat_\\w{22,}+"},
    {"GITLAB_TOKEN", "gl(?:pat|dt|rt|ptt|cbt|oas|ft|soat|agent)-[\\w-]{20,}+(?:\\.\\w\\w\\.\\w{9})?"},
    {"ANTHROPIC_API_KEY", "sk-ant-[\\w-]{20,}+"},
    {"OPENAI_API_KEY", "sk-(?:(?:proj|svcacct|admin|or-v1)-[\\w-]{20,}+|[A-Za-z0-9]{20,}+[\\w-]*+)"},
    {"AWS_ACCESS_KEY_ID", "(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])"},
    {"GOOGLE_API_KEY", "AIza[\\w-]{30,}+"},
    {"GOOGLE_TOKEN", "ya29\\.[\\w.-]{20,}+|GOCSPX-[\\w-]{20,}+"},
    {"SLACK_TOKEN", "(?:xox[abeoprs]|xapp)-[A-Za-z0-9-]{10,}+"},
    {"WEBHOOK", "hooks\\.slack\\.com/[a-z]+/\\K[\\w/]{20,}+|discord\\.com/api/webhooks/\\K[\\w/-]{20,}+"},
    {"WANDB_API_KEY", "wandb_v1_\\w{20,}+|local-[0-9a-f]{40}\\b|wandb login (?:--\\w+ )*\\K[0-9a-f]{40}"},
    {"NGC_API_KEY", "nvapi-[\\w-]{20,}+"},
    {"PYPI_TOKEN", "pypi-AgE[\\w-]{20,}+"},
    {"API_KEY", "(?:npm_|gsk_|xai-|r8_|pplx-|[sr]k_(?:live|test)_)[A-Za-z0-9]{24,}+|dapi[0-9a-f]{32}"
                "|dckr_pat_[\\w-]{20,}+"},
    {"JWT", "eyJ[\\w-]{8,2000}+\\.[\\w-]{8,}+\\.[\\w-]*+"},
    {"BEARER_TOKEN", "[Bb]earer ++\\K(?:" HAS_DIGIT "[\\w.~+/-]{8,}+|[\\w.~+/-]{20,}+)=*+"},
    {"AUTHORIZATION", "(?i:authorization)[\"'\\]]*+ *+[:=] *+[\"']?[A-Za-z]++ ++\\K[\\w.~+/-]{6,}+=*+"},
    {"PRIVATE_KEY",
     "-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
     "(?:[^-]*+(?:-(?!----)[^-]*+){0,8}-----END [A-Z0-9 ]++-----|(?:(?:\\s|\\\\n)++[\\w+/=]{16,}+)++)"},
    {"URL_PASSWORD", /* One with a slash must not be a port and a path. */
     "[A-Za-z][A-Za-z0-9+]{0,30}+://(?![A-Z]:/)[^\\s/:\"'<>[]*+:\\K(?!%s@|[${<])"
     "(?:[^\\s/\"<>]{1,2000}|(?!(?:\\d{1,5}|%[sd])[/?])[^\\s\"<>@]{1,200}+)(?=@[\\w[])"},
    {"URL_TOKEN", "https?://\\K[\\w-]{20,}+(?=@\\w)"},
    {"URL_SIGNATURE", "(?<=[?&])(?i:sig|(?:x-amz-|x-goog-)?signature)=\\K[\\w%+/=-]{16,}+"},
    {"PASSWORD", "curl [^\\n|;]{0,200}?(?:-u|--user) *+[\"']?[^\\s:\"']++:\\K(?![$%<])[^\\s\"']++"},
};

/* The next seven match a name in lower case, with "_" between its words. */
#define NAME_END "(?:_?\\d+|_(?:value|str|string|b64|base64|hex|ro|rw|read|write|dev|prod|test))*$"
#define SWITCH "(?:(?:ask|prompt|show|hide|print|skip|without|has|is)_|use_(?=auth_token))"
#define NOT_A_SETTING "^(?!(?:no|max|min|num)_|" SWITCH ")"

static const char always_secret[] = NOT_A_SETTING
    "(?:.*(?:passw(?:or)?ds?|pass_?(?:phrase|code)|secrets?|credentials?|secret_key_base|access_key_id"
    "|(?:api|access|secret|private|auth|licen[cs]e|encryption|signing|master|account|subscription"
    "|app|wandb|openai|anthropic|ngc|hf|aws)_?keys?|api_tokens|_pwd"
    "|(?:^|_)(?:pat|jwt|cookie|bearer|authorization|creds)"
    "|(?:db|user|admin|proxy|smtp|mysql|redis|ssh|require)_?pass)"
    "|(?:.*_)?(?:hf|hub|api|auth|access|github|gh|gitlab|session|refresh|bearer"
    "|secret|private|oauth|slack|vault|wandb)_?token"
    "|gpuhost_secret_.*)" NAME_END;

/* To a language model a token is a piece of text. */
static const char likely_secret[] = NOT_A_SETTING
    "(?!(?:.*_)?(?:[be]o[sdt]|pad|padding|unk|sep|cls|mask|start|stop|end|first|last|next|new|per"
    "|special|image|video|audio|prompt|prefix|suffix|target|blank|by|to|placeholder)_?token)"
    ".*token" NAME_END;

/* A password, unless it is a width or the working folder. */
static const char short_for_password[] = "^(?:.*_)?pwd?" NAME_END;

/* These are secret only if the value looks like a password. A switch is mostly followed by none. */
static const char doubtfully_secret[] =
    "^(?:(?:.*_)?(?:pass|pwd?|auth)|" SWITCH
    ".*(?:passw(?:or)?d|phrase|secret|credential|(?:api|auth|hf)_(?:key|token))s?)" NAME_END;

/* These only if it looks random. */
static const char possibly_secret[] =
    "^(?!(?:.*_)?(?:cache|sort|primary|public|pub|hash|run|metric|group|partition|idempotency)_key)"
    "(?:.*_)?(?:key|token|auth|pass|pw|pwd|login)" NAME_END;

/* A password is secret even if it is a small number, and a PIN if it has four digits or more. */
static const char password[] =
    NOT_A_SETTING ".*(?:passw(?:or)?d|pass_?(?:phrase|code)|secret)(?:_code|_number)?" NAME_END;
static const char pin[] =
    NOT_A_SETTING "(?!.*(?:cpu|core|thread|numa|mem))(?:.*_)?pin(?:_?code|_?number)?" NAME_END;

/* The number with which a value starts, as Lua or C writes it. */
static const char numeral[] = "^-?(?:0[xX][[:xdigit:]]++|\\d++(?:\\.\\d++)?)[uUlL]*+(?!\\w)";

/* The next four match values. A word may be "the", "Hello", "CLS", "word2vec", "embedding_1" or a colour. */
static const char plain_word[] = "^(?!(?i:.*(?:secret|passw|[b-df-hj-np-tv-xz]{6})))"
                                 "(?:(?:##)?(?:[A-Za-z][a-z]{0,14}|[A-Z]{2,8})(?:2[a-z]{3,8}|_\\d\\d?)?"
                                 "|#[[:xdigit:]]{6}|[[:punct:]]{1,3})$";
static const char password_like[] =
    "^(?=\\S{6,}+$)(?![/~.])(?=.*[A-Za-z])"
    "(?:.*[!@#$%^&*?]|(?=.*[a-z])(?=.*[A-Z]).*\\d|.*[A-Z][a-z][A-Z]|(?=\\w++$)(?:[A-Za-z]*+\\d){3})";
static const char size_or_path[] = "^(?:[/~.]|-?\\d{1,6}(?:x\\d++)*+(?![A-Za-z\\d]))";
static const char placeholder[] =
    "^(?:(?i:unset|not[ _-]?set|missing|empty|unknown|undefined|todo|n/a|xxx++|\\*++|your[ _-][a-z _-]++)"
    "|[A-Z_]+_(?:TOKEN|KEY|PASSWORD))$";

/* Every such name has one of these in it. Most texts have none, which is quick to find out. */
#define NAME_HINT "(?i:token|key|pass|pw|secret|cred|auth|pat|jwt|cookie|bearer|(?-i:\\bpin|_pin|Pin|PIN))"

/* Such as `opts.key or ` and `tonumber(os.getenv(name)) or `. */
#define EXPRESSION_OR                                                                                        \
    "(?:[\\w.:]{1,80}+(?:\\((?:[^()\\n]{1,200}+|\\([^()\\n]{0,200}+\\)){0,5}+\\)|\\[[^]\\n]{0,200}+\\])*+"   \
    "\\s++or\\s++)"

/* What may stand before a value in quotes: a list's bracket, `x or`, a variable's lookup, a prefix. */
#define BEFORE_QUOTE                                                                                         \
    "(?:(?:\\{|\\[(?!\\[)|\\((?=\\r?\\n))\\s*+)?" EXPRESSION_OR "*+"                                         \
    "(?:os\\.(?:getenv|environ\\.get)\\([\"']\\w++[\"'],\\s*+)?[br]?(?=\\\\?[\"']|\\[\\[)"
#define EQUALS "[ \\t]*+=(?:[ \\t]*+(?:-- [^\\n]*+)?\\r?\\n\\s*+(?=" BEFORE_QUOTE ")|[ \\t]*+)"

/* A name that might be one of those, and what parts it from its value. */
static const char name_and_separator[] =
    "(?<![\\w.-])(-{0,2}+)(?=[\\w.-]{0,60}?" NAME_HINT ")([A-Za-z_][\\w.-]{0,80}+)(?:\\\\?[\"']\\]?)?"
    "([ \\t]*+=\\s*+\\{[^{}]{0,400}?\\bdefault\\s*+=\\s*+"                     /* a script's option */
    "|\\)++\\s*+or\\s++"                                                       /* os.getenv("NAME") or */
    "|:-|[ \\t]*+:=[ \\t]*+"                                                   /* ${NAME:- */
    "|(?:((?:,[ \\t]*+[\\w.]{1,80}+){1,8}+)"                                   /* name, other = */
    "|: *+(?i:str|bytes|final|optional|secretstr)\\b[][\\w |]{0,40}+)?" EQUALS /* name: str = */
    "|[ \\t]*+:[ \\t]*+|,\\s*+|((?:[ \\t]|\\\\\\r?\\n)++))";

/* The value is in quotes, in long brackets or bare. It may be the default in ${OTHER:-value}. */
static const char value_here[] = "\\G(" BEFORE_QUOTE "|" EXPRESSION_OR "++(?=\\d)|\"?\\$\\{\\w++:?[-=]|)"
                                 "(?:(?|\"((?:[^\"\\\\\\n]++|\\\\.)++)\"|'([^'\\n]++)'|\\\\\"([^\"\\\\\\n]++)"
                                 "\\\\\"|\\[\\[([^]\\n]++)\\]\\])"
                                 "|(?!\\})((?:[^\\s\"'`&;|<>()\\\\\\x00-\\x1f]++|\\\\[ &;|<>()!$#*?])++))";

/* What leads to a list's next string, or to the next part of this one. */
static const char next_string[] = "\\G\\s*+(?:(,)|\\.\\.)\\s*+(?=[\"'])";

/* One value of `a, b = x, y`, with its comma. */
static const char listed_value[] =
    "\\G(?=[^\\n]{0,1000}+(?:\\n|\\z))((?:[^][\"'(){},\\n]|\"(?:[^\"\\\\\\n]|\\\\.)*+\"|'[^'\\n]*+'"
    "|[[({](?:(?1)|,)*+[])}])++),\\s*+(?![\\w.]++\\s*+=)";

/* A string in quotes, or else a comment or long string of Lua or C. */
static const char literal[] = "(\"(?:[^\"\\\\\\n]++|\\\\.)*+\"?|'(?:[^'\\\\\\n]++|\\\\.)*+'?)"
                              "|(?:--)?\\[(=*+)\\[(?:[^]]++|\\](?!\\2\\]))*+"
                              "|(?:(?<![]\\w)])--|//)[^\\n]*+|/\\*(?:[^*]++|\\*(?!/))*+";

#define PATH_START "(?:(?<![\\w./~>-])|(?<=file://|\\W-[IL]|^-[IL]))"
#define PATH_PART_END "(?![\\w@+-]|\\.\\w)"
#define ANY_HOME                                                                                             \
    "/(?:home|Users)/[\\w.@-]++(?=/)|/root(?=/)|[A-Z]:[\\\\/]Users[\\\\/][^\\\\/\\n]++(?=[\\\\/])"

static pcre2_code *patterns[PATTERN_COUNT];
static pcre2_match_data *match;
static char home[PATH_MAX], real_home[PATH_MAX];

static void find_home(void)
{
    const char *path = getenv("HOME");
    const struct passwd *user = path && path[0] ? NULL : getpwuid(getuid());
    path = user ? user->pw_dir : path;
    snprintf(home, sizeof home, "%s", path && path[0] == '/' ? path : "");
    for (size_t length = strlen(home); length > 0 && home[length - 1] == '/';)
        home[--length] = '\0';
    if (!realpath(home, real_home) || !real_home[1])
        memcpy(real_home, home, sizeof home);
}

const char *gh_home_folder(void)
{
    static pthread_once_t found = PTHREAD_ONCE_INIT;
    pthread_once(&found, find_home);
    return home;
}

static void write_pattern(sqlite3_str *out, int which)
{
    static const char *const fixed[PATTERN_COUNT] = {[HINT] = NAME_HINT,
                                                     [NAMED] = name_and_separator,
                                                     [VALUE] = value_here,
                                                     [NEXT_STRING] = next_string,
                                                     [LISTED_VALUE] = listed_value,
                                                     [LITERAL] = literal,
                                                     [ALWAYS] = always_secret,
                                                     [LIKELY] = likely_secret,
                                                     [SHORT] = short_for_password,
                                                     [DOUBTFULLY] = doubtfully_secret,
                                                     [POSSIBLY] = possibly_secret,
                                                     [PASSWORD] = password,
                                                     [PIN] = pin,
                                                     [NUMERAL] = numeral,
                                                     [PLAIN_WORD] = plain_word,
                                                     [PASSWORD_LIKE] = password_like,
                                                     [SIZE_OR_PATH] = size_or_path,
                                                     [PLACEHOLDER] = placeholder};
    if (fixed[which]) {
        sqlite3_str_appendall(out, fixed[which]);
    } else if (which == SHAPES) {
        sqlite3_str_appendall(out, WORD_START "(?:(*FAIL)");
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
            sqlite3_str_appendf(out, "|(?:%s)(*MARK:%s)", shapes[i].pattern, shapes[i].label);
        sqlite3_str_appendall(out, ")");
    } else {
        sqlite3_str_appendall(out, PATH_START "(?:");
        for (int i = 0; i < 2 && gh_home_folder()[0]; i++) {
            for (const char *at = i ? real_home : home; *at; at++)
                sqlite3_str_appendf(out, "\\x%02x", (unsigned char)*at);
            sqlite3_str_appendall(out, PATH_PART_END "|");
        }
        sqlite3_str_appendf(out, "%s)", which == EVERY_HOME ? ANY_HOME : "/(*FAIL)");
    }
}

gh_status gh_rules_prepare(void)
{
    for (int which = 0; which < PATTERN_COUNT && !match; which++) {
        if (patterns[which])
            continue;
        sqlite3_str *out = sqlite3_str_new(NULL);
        write_pattern(out, which);
        char *text = sqlite3_str_finish(out);
        int error;
        PCRE2_SIZE offset;
        patterns[which] =
            text ? pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL) : NULL;
        sqlite3_free(text);
        if (!patterns[which])
            return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the rules that find secrets");
        pcre2_jit_compile(patterns[which], PCRE2_JIT_COMPLETE);
    }
    match = match ? match : pcre2_match_data_create(GROUP_COUNT, NULL);
    return match ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the rules that find secrets");
}

gh_status gh_pattern_search(int which, gh_slice text, size_t from, gh_slice groups[GROUP_COUNT])
{
    PCRE2_SPTR subject = (PCRE2_SPTR)text.text;
    int count = pcre2_match(patterns[which], subject, text.size_bytes, from, 0, match, NULL);
    if (count == PCRE2_ERROR_JIT_STACKLIMIT)
        count = pcre2_match(patterns[which], subject, text.size_bytes, from, PCRE2_NO_JIT, match, NULL);
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(match);
    for (ptrdiff_t i = 0; i < GROUP_COUNT; i++) {
        bool is_set = i < count && ends[2 * i] != PCRE2_UNSET;
        groups[i] =
            is_set ? (gh_slice){text.text + ends[2 * i], ends[2 * i + 1] - ends[2 * i]} : (gh_slice){0};
    }
    if (count < PCRE2_ERROR_NOMATCH)
        return gh_fail(GH_ERR_HOST_MEMORY, "too little memory to search a text for secrets");
    return GH_OK;
}

bool gh_pattern_matches(int which, gh_slice text)
{
    gh_slice groups[GROUP_COUNT];
    return gh_pattern_search(which, text, 0, groups) == GH_OK && groups[0].text;
}

const char *gh_pattern_label(size_t *start)
{
    *start = pcre2_get_startchar(match);
    return (const char *)pcre2_get_mark(match);
}
