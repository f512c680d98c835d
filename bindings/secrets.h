/* Keeps secrets and the home folder out of what is stored or printed, as docs/guides/sharing.md says. A
 * secret becomes "<withheld:LABEL>", with one label for one value in a process. Any thread may call these. */
#pragma once
#include "bindings/base.h"

typedef enum gh_text_kind {
    GH_TEXT_PLAIN,
    GH_TEXT_SOURCE, /* where `token = name` is code, and every line keeps its number */
    GH_TEXT_JSON,   /* whose lists may be command lines; anything that is not JSON counts as plain */
    GH_TEXT_WORD    /* one word of a command line */
} gh_text_kind;

typedef enum gh_home_form {
    GH_HOME_KEPT,
    GH_HOME_TILDE,
    GH_HOME_MARKED /* "<withheld:HOME>", which unlike a tilde can be put back exactly */
} gh_home_form;

typedef struct gh_text_form {
    gh_text_kind kind;
    gh_home_form home;
    const char *previous; /* for a word: the one before it, or NULL */
} gh_text_form;

/* A null `text` means that there was nothing to withhold. */
typedef struct gh_shareable {
    char *text;
    int32_t size_bytes;
} gh_shareable;

/* A value that is found by its name is withheld from then on wherever it turns up. */
gh_status gh_withhold(const char *text, int32_t size_bytes, const gh_text_form *form, gh_shareable *out);
void gh_shareable_free(gh_shareable *shareable);

/* Whether an option's or variable's name says that this value is secret. */
bool gh_is_secret(const char *name, const char *value);

/* Withholds the value from now on, under a label made of the name. */
gh_status gh_secret_add(const char *name, const char *value);
/* The same for each secret variable. It is done once without a call. */
gh_status gh_secrets_add_environment(void);
/* The value that a label stands for, or NULL. */
const char *gh_secret_value(const char *label);

/* This user's home folder, without a final slash; empty if there is none. */
const char *gh_home_folder(void);
/* While this is on, everyone's home folder counts, as it must in a trace from another machine. */
void gh_withhold_every_home(bool is_on);

/* The environment's entries, as NAME=VALUE; NULL after the last. */
const char *gh_environment_at(int32_t index);
/* Keeps a variable from the processes that are started from now on, except that a gpuhost among them or
 * their descendants gets it. The value is in no file, environment or command line on the way, and
 * no longer in what /proc shows of this process. */
gh_status gh_hand_over(const char *name, const char *value);
/* Sets the variables that an ancestor has handed over, if any. */
gh_status gh_take_over(void);

/* Overwrites the secrets in a report of nsys or ncu, which stays readable: those that this process knows, and
 * those that the environments and command lines in nsys's report give away. */
gh_status gh_erase_from_report(const char *path);

/* Reads a line from the terminal without showing it; NULL if there is no terminal, or no answer. The result
 * lasts until the next call. */
const char *gh_ask_unseen(const char *prompt);
