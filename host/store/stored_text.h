/* Withholds secrets from the text that a run file already has: one that an older gpuhost wrote, or one with a
 * secret that became known only after it was written. */
#pragma once
#include "bindings/base.h"

#include <sqlite3.h>

/* For a connection that only reads. If the file has anything to withhold, its few tables of text and its
 * views get temporary stand-ins of the same names, which every query then sees. Gives SQLite's result. A file
 * that is no run file, or too damaged to search, is left for the caller to refuse. */
int gh_stored_text_cover(sqlite3 *db);

/* Names the file that this process is writing. Its new text has no known secret, so once
 * gh_stored_text_cover has found it clean, it is searched again only when another secret becomes known. */
void gh_stored_text_note_own(const char *path);

/* Changes a closed file, and leaves no trace of the old text in it. */
gh_status gh_stored_text_rewrite(const char *path);
