include(cudnn_plan.cmake)
include(cupti_walk.cmake)
