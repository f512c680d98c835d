/* gh_doctor_survey, for a build that has the cuda device. */
#pragma once
#include "bindings/doctor.h"

int32_t gh_cuda_survey(gh_finding *findings);
