#include "vm/editor.h"

#include "bindings/base.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <poll.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

enum { HISTORY_LINES = 1000, POLL_MS = 40 };

static struct {
    EditLine *line;
    History *history;
    locale_t utf8; /* only while libedit runs, so that nothing else depends on a locale */
    const char *prompt;
    gh_completer *complete;
    void *state;
} editor;

static const char *show_prompt(EditLine *line)
{
    return editor.prompt;
}

static unsigned char on_tab(EditLine *line, int key)
{
    const LineInfo *typed = el_line(line);
    gh_completion found =
        editor.complete(editor.state, typed->buffer, (size_t)(typed->cursor - typed->buffer));
    if (found.inserted && *found.inserted)
        return el_insertstr(line, found.inserted) == 0 ? CC_REFRESH : CC_ERROR;
    if (!found.listed)
        return CC_REFRESH_BEEP;
    fprintf(stderr, "\n%s", found.listed);
    return CC_REDISPLAY;
}

/* Another thread takes the signals, so no read is ever interrupted: this looks at the flag instead. It also
 * takes the terminal back after Ctrl-Z and fg. */
static bool wait_for_key(void)
{
    struct termios editing, now;
    bool is_editing = tcgetattr(STDIN_FILENO, &editing) == 0;
    while (gh_interrupt_signal() == 0) {
        int ready = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, POLL_MS);
        if (is_editing && tcgetattr(STDIN_FILENO, &now) == 0 && now.c_lflag != editing.c_lflag) {
            tcsetattr(STDIN_FILENO, TCSANOW, &editing);
            el_set(editor.line, EL_REFRESH);
        }
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return gh_interrupt_signal() == 0;
    }
    return false;
}

static int read_key(EditLine *line, wchar_t *key)
{
    mbstate_t decoding = {0};
    char byte;
    while (wait_for_key() && read(STDIN_FILENO, &byte, 1) == 1) {
        size_t result = mbrtowc(key, &byte, 1, &decoding);
        if (result == (size_t)-1)
            decoding = (mbstate_t){0};
        else if (result != (size_t)-2)
            return 1;
    }
    *key = 0;
    return 0;
}

/* Returns the locale to go back to. Editing shows on standard error, so that results can be redirected. */
static locale_t enter(void)
{
    if (!editor.utf8)
        editor.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t outer = uselocale(editor.utf8);
    if (editor.line)
        return outer;
    editor.history = editor.history ? editor.history : history_init();
    editor.line = editor.history ? el_init("gpuhost", stdin, stderr, stderr) : NULL;
    if (editor.line) {
        history(editor.history, &(HistEvent){0}, H_SETSIZE, HISTORY_LINES);
        el_set(editor.line, EL_EDITOR, "emacs");
        el_set(editor.line, EL_HIST, history, editor.history);
        el_set(editor.line, EL_PROMPT, show_prompt);
        el_wset(editor.line, EL_GETCFN, read_key);
        el_set(editor.line, EL_ADDFN, "complete", "Complete a name", on_tab);
        el_set(editor.line, EL_BIND, "^I", "complete", NULL);
        el_set(editor.line, EL_BIND, "^R", "em-inc-search-prev", NULL);
        el_set(editor.line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
        el_set(editor.line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
        el_source(editor.line, NULL);
    }
    return outer;
}

const char *gh_editor_read(const char *prompt, gh_completer *complete, void *state)
{
    locale_t outer = enter();
    const char *typed = NULL;
    if (editor.line) {
        editor.prompt = prompt;
        editor.complete = complete;
        editor.state = state;
        el_resize(editor.line);
        typed = el_gets(editor.line, &(int){0});
    }
    uselocale(outer);
    return typed && gh_interrupt_signal() == 0 ? typed : NULL;
}

void gh_editor_remember(const char *line)
{
    locale_t outer = enter();
    if (editor.line)
        history(editor.history, &(HistEvent){0}, H_ENTER, line);
    uselocale(outer);
}
