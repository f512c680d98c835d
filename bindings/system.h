/* What the command line needs from the operating system and plain Lua lacks. */
#pragma once
#include "bindings/base.h"

enum { GH_PATH_MISSING, GH_PATH_FILE, GH_PATH_FOLDER, GH_PATH_OTHER };

int32_t gh_path_kind(const char *path);

bool gh_path_is_link(const char *path);
/* The size of a regular file; -1 for anything else. */
int64_t gh_file_size(const char *path);
/* Writes a file's XXH128, as `xxhsum -H2` prints it, into 33 bytes. */
gh_status gh_file_hash(const char *path, char *hex);
/* XXH3 of 64 bits. */
uint64_t gh_text_hash(const char *text, int64_t size_bytes);

/* Reads exactly these bytes of a FILE, such as one of Lua's, past its buffer. */
gh_status gh_file_read(void *stream, int64_t offset_bytes, void *target, int64_t size_bytes);

/* Creates the folder and any missing parents. */
gh_status gh_folder_create(const char *path);
/* Finds out, by trying, whether a file can be created in the folder. Leaves nothing behind. */
gh_status gh_folder_check_writable(const char *path);

/* Finds the paths that match a shell's pattern. No match is no failure. */
gh_status gh_glob(const char *pattern);
/* One of the latest gh_glob's paths, which are in no order; NULL past the last. */
const char *gh_glob_match(int64_t index);

/* Reads a folder's names. One that cannot be read has none. */
gh_status gh_folder_list(const char *path);
/* One of the latest gh_folder_list's names, which are in no order; NULL past the last. */
const char *gh_folder_entry(int64_t index);

/* The cores that this process may use. */
int32_t gh_core_count(void);

/* The path of this program. */
const char *gh_program_path(void);

/* The width of the terminal on standard output; 0 if that is no terminal. */
int32_t gh_terminal_columns(void);

/* While diverted, whatever the process or its children write to standard output goes to standard error. */
void gh_stdout_divert(bool diverted);

/* Flushes all streams. Fails if anything that was ever written to standard output or error has been lost. */
gh_status gh_streams_check(void);

/* While the script has work to save, a signal gives it all the time that it takes, in place of one second.
 * Only a second Ctrl-C cuts that short. */
void gh_signals_await_saving(bool awaits);
/* Names the file that is being saved. If a signal ends the process meanwhile, PATH.PID.partial is removed. */
void gh_signals_note_draft(gh_name path);

/* The calling thread keeps the signals that stop a run blocked, except while it starts a child process,
 * which would inherit that. */
void gh_signals_block(bool blocked);
/* system(3) ignores Ctrl-C while it waits. Given its wait status, this takes one that ended the child. */
void gh_signals_follow_child(int32_t wait_status);

/* "gpuhost", "compiler", "sqlite", "onednn", "system" or, if the build had the toolkit, "cuda"; NULL for any
 * other name. */
const char *gh_version_of(const char *component);
