/* What this machine has of the things that the cuda device needs. */
#pragma once
#include "bindings/base.h"

enum { GH_MAX_FINDINGS = 32 };

typedef struct gh_finding {
    char subject[16];   /* "build", "driver", "cuda:0", "cuBLASLt", ... */
    char found[256];    /* the version or the model; empty if there is none */
    char path[4096];    /* where it was found, if it is a file */
    char problem[1024]; /* with its remedy; empty if all is well */
} gh_finding;

/* Loads the driver and the libraries, opens every GPU and attaches CUPTI. Returns how many of the
 * GH_MAX_FINDINGS it filled in. */
int32_t gh_doctor_survey(gh_finding *findings);
