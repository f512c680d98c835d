# `cmake --build build --target tests` builds what `ctest` runs.
add_custom_target(tests DEPENDS gpuhost)

find_library(CMOCKA_LIBRARY cmocka)
file(GLOB c_tests CONFIGURE_DEPENDS c/*_test.c)
foreach(source IN LISTS c_tests)
  cmake_path(GET source STEM name)
  if(CMOCKA_LIBRARY)
    add_executable(${name} EXCLUDE_FROM_ALL "${source}")
    target_link_libraries(${name} PRIVATE host "${CMOCKA_LIBRARY}")
    add_dependencies(tests ${name})
  endif()
  add_test(NAME c/${name} COMMAND ${name})
endforeach()

# The executor's tests link only what it needs.
find_library(MPFR_LIBRARY mpfr)
if(CMOCKA_LIBRARY AND MPFR_LIBRARY)
  file(GLOB ptx_tests CONFIGURE_DEPENDS ptx/*.c)
  add_executable(ptx_test EXCLUDE_FROM_ALL ${ptx_tests} ../host/base/clock.c ../host/base/intern.c ../host/base/status.c)
  target_compile_options(ptx_test PRIVATE -Wno-missing-field-initializers)
  target_link_libraries(ptx_test PRIVATE ptx "${CMOCKA_LIBRARY}" "${MPFR_LIBRARY}")
  add_dependencies(tests ptx_test)
endif()
add_test(NAME ptx COMMAND ptx_test)

add_executable(matmul_loop EXCLUDE_FROM_ALL bench/matmul_loop.c)
target_link_libraries(matmul_loop PRIVATE host)
add_dependencies(tests matmul_loop)

# fuzz/run.sh builds these with clang. The target only gives clang-tidy their flags.
add_library(fuzz_harness OBJECT EXCLUDE_FROM_ALL fuzz/harness.c fuzz/ptx.c fuzz/ptx_mutator.c)
target_link_libraries(fuzz_harness PRIVATE LuaJIT)

# The other arguments are variables for the environment. Fresh memory is NaN, so that an unwritten result shows.
function(add_specs_on device name specs)
  add_test(NAME ${name} COMMAND gpuhost run tests/run.lua --device ${device} --specs ${specs}
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
    ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache;GPUHOST_POISON_MEMORY=1;${ARGN}")
endfunction()

# A real GPU is hidden, so that the commands under test choose the CPU on every machine.
function(add_specs name specs)
  add_specs_on(cpu ${name} ${specs} CUDA_VISIBLE_DEVICES=-1 ${ARGN})
endfunction()

file(GLOB specs CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*_spec.lua)
list(FILTER specs EXCLUDE REGEX "^(gpu|real_cuda|survival)/")
foreach(spec IN LISTS specs)
  string(REPLACE "_spec.lua" "" name "${spec}")
  add_specs(${name} tests/${spec})
endforeach()

# The narrower kernels, with oneDNN held to match: this is also how bf16 runs where there is no bf16 hardware.
set(kernel_specs tests/tensor/ops_spec.lua,tests/tensor/kernels_spec.lua,tests/tensor/random_spec.lua)
string(APPEND kernel_specs ,tests/models/optim_spec.lua,tests/tensor/mixed_spec.lua)
string(APPEND kernel_specs ,tests/tensor/ordering_spec.lua,tests/tensor/sampling_spec.lua,tests/tensor/vision_spec.lua,tests/tensor/attention_spec.lua)
add_specs(tensor/baseline ${kernel_specs} GPUHOST_CPU_ISA=baseline DNNL_MAX_CPU_ISA=SSE41)
add_specs(tensor/avx2 ${kernel_specs} GPUHOST_CPU_ISA=avx2 DNNL_MAX_CPU_ISA=AVX2)

add_subdirectory(survival)

if(GPUHOST_HAS_CUDA)
  add_subdirectory(fake_cuda)
  add_subdirectory(real_cuda)

  add_library(fake_nvml SHARED EXCLUDE_FROM_ALL gpu/throttled_nvml.c)
  set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fake_cuda")
  add_dependencies(fake_cuda fake_nvml)

  # On the fake GPU: the library's specs again, and those of what only a GPU has.
  set(fake_gpu "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake_cuda")
  foreach(name data/data models/generate models/llama models/nn models/optim tensor/attention tensor/autograd
          tensor/fused tensor/graph tensor/kernels tensor/memory tensor/mixed tensor/ops tensor/ordering tensor/random
          tensor/sampling tensor/experts tensor/safetensors tensor/streams tensor/vision)
    add_specs_on(cuda gpu/${name} tests/${name}_spec.lua "${fake_gpu}")
  endforeach()
  file(GLOB specs CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" gpu/*_spec.lua)
  foreach(spec IN LISTS specs)
    string(REPLACE "_spec.lua" "" name "${spec}")
    add_specs_on(cpu ${name} tests/${spec} "${fake_gpu}")
  endforeach()
endif()

# Limits measured on a busy machine are not cached, so tests that run side by side would measure them again and again.
add_test(NAME limits/all_threads COMMAND gpuhost run "${CMAKE_CURRENT_SOURCE_DIR}/support/measure_limits.lua" -d cpu)
add_test(NAME limits/one_thread COMMAND gpuhost run "${CMAKE_CURRENT_SOURCE_DIR}/support/measure_limits.lua" -d cpu --threads 1)
set_tests_properties(limits/all_threads limits/one_thread PROPERTIES RUN_SERIAL ON COST 1000
  ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache")

# scripts/setup.sh test leaves these to test-slow, and so stays within five minutes on two cores.
set_tests_properties(import/analyses_reference import/headroom_reference PROPERTIES LABELS slow)
if(GPUHOST_HAS_CUDA)
  set_tests_properties(gpu/gpu_check PROPERTIES LABELS slow)
endif()

# The longest start first, so that none is left to run alone at the end.
if(GPUHOST_HAS_CUDA)
  set_tests_properties(gpu/doctor gpu/model gpu/gpu_check PROPERTIES COST 100)
endif()
