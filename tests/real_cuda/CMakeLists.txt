include(cudnn_plan.cmake)
include(cupti_walk.cmake)

find_file(DRIVER_STUB libcuda.so HINTS "${cuda_h_DIR}/.." PATH_SUFFIXES lib64/stubs lib/stubs lib/x86_64-linux-gnu/stubs)
if(CMOCKA_LIBRARY)
  add_executable(symbols_test EXCLUDE_FROM_ALL symbols_test.c)
  target_compile_definitions(symbols_test PRIVATE DRIVER_STUB="${DRIVER_STUB}")
  target_link_libraries(symbols_test PRIVATE host "${CMOCKA_LIBRARY}")
  add_dependencies(tests symbols_test)
endif()
add_test(NAME real/symbols COMMAND symbols_test)

# nsys preloads libraries of its own, which AddressSanitizer does not start behind.
add_executable(threaded_ranges EXCLUDE_FROM_ALL threaded_ranges.c)
target_link_libraries(threaded_ranges PRIVATE host)
add_dependencies(tests threaded_ranges)
if(NOT GPUHOST_SANITIZE)
  add_specs(real/nsys tests/real_cuda/nsys_spec.lua)
  add_specs(real/tools tests/real_cuda/tools_spec.lua)
  set_tests_properties(real/tools PROPERTIES COST 100 LABELS slow)
endif()

# For gpuhost record. It stands for other people's programs, so it has no sanitizer.
add_executable(nvtx_program EXCLUDE_FROM_ALL nvtx_program.c)
target_link_libraries(nvtx_program PRIVATE CudaHeaders Threads::Threads)
target_compile_options(nvtx_program PRIVATE -fno-sanitize=all)
target_link_options(nvtx_program PRIVATE -fno-sanitize=all)
add_dependencies(tests nvtx_program)
add_specs(real/record tests/real_cuda/record_spec.lua)
