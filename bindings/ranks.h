/* What a process needs to find its place among the ranks of a job. */
#pragma once
#include "bindings/base.h"

const char *gh_host_name(void);

/* Sets a variable for the processes that this one starts. */
gh_status gh_environment_set(const char *name, const char *value);

/* Leaves a short text under a new name, in a step that is atomic on network file systems too. Fails with
 * GH_ERR_STATE if the name is taken. Either way, *held is the text that the name then has, until the next
 * call. */
gh_status gh_claim(const char *path, const char *text, const char **held);
