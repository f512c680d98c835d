# Compiles host/device/cpu/kernels once for each instruction set, and adds the objects to the target `host`.
set(GPUHOST_CPU_ISA all CACHE STRING "all, or native for only this processor's widest instruction set")
set(baseline_features "")
set(avx2_features avx2 fma f16c)
set(avx512_features ${avx2_features} avx512f avx512bw avx512dq avx512vl)

set(instruction_sets baseline avx2 avx512)
if(GPUHOST_CPU_ISA STREQUAL "native")
  file(STRINGS /proc/cpuinfo own_features REGEX "^flags" LIMIT_COUNT 1)
  string(REPLACE " " ";" own_features "${own_features}")
  foreach(isa baseline avx2 avx512)
    set(lacking ${${isa}_features})
    list(REMOVE_ITEM lacking ${own_features})
    if(NOT lacking)
      set(instruction_sets ${isa})
    endif()
  endforeach()
elseif(NOT GPUHOST_CPU_ISA STREQUAL "all")
  message(FATAL_ERROR "GPUHOST_CPU_ISA must be all or native, got '${GPUHOST_CPU_ISA}'")
endif()
list(JOIN instruction_sets ", " listed)
message(STATUS "CPU kernels: ${listed}")

file(GLOB kernel_sources CONFIGURE_DEPENDS host/device/cpu/kernels/*.cpp)
# Random numbers must come out the same on every device.
set_source_files_properties(host/device/cpu/kernels/generate.cpp host/device/cpu/kernels/sampling.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)
foreach(isa IN LISTS instruction_sets)
  list(TRANSFORM ${isa}_features PREPEND -m OUTPUT_VARIABLE flags)
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_compile_definitions(kernels_${isa} PRIVATE GH_ISA=gh_${isa} GH_ISA_ENTRY=gh_cpu_run_${isa})
  # Integer tensors wrap on overflow.
  target_compile_options(kernels_${isa} PRIVATE ${flags} -fno-exceptions -fno-rtti -fno-math-errno -fno-trapping-math -fwrapv)
  target_precompile_headers(kernels_${isa} PRIVATE <immintrin.h>) # Reading it is half of a kernel's compile time.
  target_link_libraries(kernels_${isa} PRIVATE OpenMP::OpenMP_CXX)
  target_sources(host INTERFACE $<TARGET_OBJECTS:kernels_${isa}>)
endforeach()
