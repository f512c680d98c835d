# The tests link the fakes' objects with kernels of their own, so they do not depend on the product's.
set(test_kernels "${CMAKE_CURRENT_LIST_DIR}/kernels.cu")

set(kernel_images "")
foreach(image sm_80.cubin sm_90.cubin compute_80.ptx)
  string(REGEX REPLACE "(.*)\\.(.*)" "-arch=\\1;-\\2" options "${image}")
  set(image "${CMAKE_CURRENT_BINARY_DIR}/${image}")
  add_custom_command(OUTPUT "${image}" COMMAND "${GPUHOST_NVCC}" ${options} -lineinfo "${test_kernels}" -o "${image}"
                     DEPENDS "${test_kernels}" VERBATIM)
  list(APPEND kernel_images "${image}")
endforeach()
add_custom_target(fake_test_images DEPENDS ${kernel_images})

add_fake_folder(fake_test_objects "${CMAKE_CURRENT_LIST_DIR}")
target_compile_options(fake_test_objects PRIVATE -O0)
add_executable(fake_cuda_test EXCLUDE_FROM_ALL $<TARGET_OBJECTS:fake_test_objects>)
add_dependencies(fake_cuda_test fake_test_images)
target_link_libraries(fake_cuda_test PRIVATE fake_driver_objects fake_cupti_objects fake_executor Threads::Threads)
add_dependencies(tests fake_cuda_test)

foreach(group kernel device memory stream launch graph cupti)
  add_test(NAME fake/${group} COMMAND fake_cuda_test ${group}_)
  set_tests_properties(fake/${group} PROPERTIES ENVIRONMENT "KERNEL_IMAGES=${CMAKE_CURRENT_BINARY_DIR}" TIMEOUT 120)
endforeach()

set(toolkit_libraries "${cuda_h_DIR}/../lib64" "${cuda_h_DIR}/../lib" "${cupti_h_DIR}/../lib64" "${cupti_h_DIR}/../lib")
find_library(REAL_DRIVER_STUB libcuda.so HINTS ${toolkit_libraries} PATH_SUFFIXES stubs NO_DEFAULT_PATH)
find_library(REAL_CUPTI libcupti.so.${toolkit_major} HINTS ${toolkit_libraries})
function(add_exports_test name fake real)
  if(real)
    add_test(NAME fake/${name}_exports COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" -DFAKE=$<TARGET_FILE:${fake}>
             "-DREAL=${real}" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports_test.cmake")
  endif()
endfunction()
add_exports_test(driver fake_driver "${REAL_DRIVER_STUB}")
add_exports_test(cupti fake_cupti "${REAL_CUPTI}")
