# The toolkit's own CUPTI reads buffers that the fake CUPTI filled.
if(NOT REAL_CUPTI)
  message(STATUS "The test real/cupti_walk is left out: it needs libcupti.")
  return()
endif()

set(fake_build_folder "${PROJECT_BINARY_DIR}/tests/fake_cuda")
add_executable(cupti_walk_test EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/cupti_walk_test.cpp"
  "${PROJECT_SOURCE_DIR}/tests/fake_cuda/tests/harness.cpp")
target_include_directories(cupti_walk_test PRIVATE "${fake_build_folder}")
target_compile_options(cupti_walk_test PRIVATE -O0)
target_link_libraries(cupti_walk_test PRIVATE
  fake_driver_objects fake_cupti_objects fake_executor CudaHeaders Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(cupti_walk_test fake_test_images)
add_dependencies(tests cupti_walk_test)

add_test(NAME real/cupti_walk COMMAND cupti_walk_test)
set_tests_properties(real/cupti_walk PROPERTIES TIMEOUT 120
  ENVIRONMENT "REAL_CUPTI=${REAL_CUPTI};KERNEL_IMAGES=${fake_build_folder};ASAN_OPTIONS=detect_leaks=0")
