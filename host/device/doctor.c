#include "bindings/doctor.h"

#ifdef GH_CUDA_TOOLKIT
#include "device/cuda/survey.h"

int32_t gh_doctor_survey(gh_finding *findings)
{
    return gh_cuda_survey(findings);
}

#else

int32_t gh_doctor_survey(gh_finding *findings)
{
    findings[0] = (gh_finding){
        .subject = "build",
        .problem =
            "this gpuhost was built without the CUDA toolkit, so it has no cuda device and emits no NVTX; "
            "install the toolkit (12.4 or later) with cuDNN 9's headers and run scripts/setup.sh build, or "
            "bring the wheel that scripts/setup.sh package makes on a machine that has them"};
    return 1;
}

#endif
