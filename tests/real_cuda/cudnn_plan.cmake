# The toolkit's own cuDNN plans our attention graphs for GPUs that are only described to it.
set(cudnn_folders "${cudnn_h_DIR}/../lib" "${cudnn_h_DIR}/../lib64")
find_library(CUDNN_LIBRARY NAMES libcudnn.so.9 HINTS ${cudnn_folders})
if(NOT CMOCKA_LIBRARY OR NOT CUDNN_LIBRARY)
  message(STATUS "The test real/cudnn_plan is left out: it needs cmocka and libcudnn.so.9.")
  return()
endif()

set(stand_in_folder "${CMAKE_CURRENT_BINARY_DIR}/cudnn_plan")
add_library(cudnn_stand_in_driver MODULE EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/cudnn_stand_in_driver.c")
target_link_libraries(cudnn_stand_in_driver PRIVATE CudaHeaders)
set_target_properties(cudnn_stand_in_driver PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY "${stand_in_folder}")

add_executable(cudnn_plan_test EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/cudnn_plan_test.c")
target_link_libraries(cudnn_plan_test PRIVATE host "${CUDNN_LIBRARY}" "${CMOCKA_LIBRARY}")
add_dependencies(cudnn_plan_test cudnn_stand_in_driver)
add_dependencies(tests cudnn_plan_test)

# cuDNN opens the driver and NVRTC by bare name, and does not free all that it allocates.
string(JOIN ":" cudnn_search_path "${stand_in_folder}" ${cudnn_folders} "${cuda_h_DIR}/../lib" "${cuda_h_DIR}/../lib64")
add_test(NAME real/cudnn_plan COMMAND cudnn_plan_test)
set_tests_properties(real/cudnn_plan PROPERTIES
  ENVIRONMENT "LD_LIBRARY_PATH=${cudnn_search_path};ASAN_OPTIONS=detect_leaks=0" TIMEOUT 300)

add_executable(cudnn_convolution_test EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/cudnn_convolution_test.c")
target_link_libraries(cudnn_convolution_test PRIVATE host "${CUDNN_LIBRARY}" "${CMOCKA_LIBRARY}")
add_dependencies(cudnn_convolution_test cudnn_stand_in_driver)
add_dependencies(tests cudnn_convolution_test)
add_test(NAME real/cudnn_convolution COMMAND cudnn_convolution_test)
set_tests_properties(real/cudnn_convolution PROPERTIES
  ENVIRONMENT "LD_LIBRARY_PATH=${cudnn_search_path};ASAN_OPTIONS=detect_leaks=0" TIMEOUT 300)
