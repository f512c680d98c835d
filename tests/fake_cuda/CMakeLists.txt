# The fake NVIDIA libraries: see README.md. They are built for tests only and never installed.
add_custom_target(fake_cuda)
add_dependencies(tests fake_cuda)

# Builds lib<output_name>.so.<soversion> in <build>/fake_cuda, against the toolkit's headers and the fake driver.
function(add_fake_library target output_name soversion)
  add_library(${target} SHARED EXCLUDE_FROM_ALL ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${output_name} SUFFIX ".so.${soversion}"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fake_cuda" BUILD_RPATH_USE_ORIGIN ON)
  target_link_libraries(${target} PUBLIC CudaHeaders Threads::Threads)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)
  if(NOT target STREQUAL "fake_driver")
    target_link_libraries(${target} PUBLIC fake_driver)
  endif()
  add_dependencies(fake_cuda ${target})
endfunction()

# Objects, so that the tests can link them with kernels of their own.
function(add_fake_objects target)
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/tests/fake_cuda")
  target_link_libraries(${target} PRIVATE CudaHeaders)
endfunction()

# Most of the time of compiling these sources goes to the headers, so a folder is compiled as one file.
function(add_fake_folder target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_fake_objects(${target} ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE -O1)
endfunction()

include(driver/toolkit_names.cmake)

# The real NVRTC stands beside the fakes, so that one folder holds all that a GPU needs.
find_library(REAL_NVRTC libnvrtc.so.${toolkit_major} HINTS "${nvrtc_h_DIR}/.." PATH_SUFFIXES lib64 lib)
cmake_path(GET REAL_NVRTC PARENT_PATH nvrtc_folder)
file(GLOB nvrtc_files "${REAL_NVRTC}" "${nvrtc_folder}/libnvrtc-builtins.so.${toolkit_major}.*")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/fake_cuda")
foreach(file IN LISTS nvrtc_files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK "${file}" "${PROJECT_BINARY_DIR}/fake_cuda/${name}" SYMBOLIC)
endforeach()

# The executor, and what it needs of host/base. The cpu device's tests put it under the sanitizers; here they would
# only slow every test of the GPU.
set(base "${PROJECT_SOURCE_DIR}/host/base")
add_fake_objects(fake_executor "${base}/clock.c" "${base}/intern.c" "${base}/status.c")
set(executor ptx)
if(GPUHOST_SANITIZE)
  set(executor plain_ptx)
  add_ptx_objects(plain_ptx EXCLUDE_FROM_ALL)
  target_compile_options(plain_ptx PRIVATE -O3 -fno-sanitize=all)
endif()
target_sources(fake_executor INTERFACE $<TARGET_OBJECTS:${executor}>)
target_link_libraries(fake_executor INTERFACE xxHash m)

add_fake_folder(fake_driver_objects driver)
add_fake_library(fake_driver cuda 1 $<TARGET_OBJECTS:fake_driver_objects>)
target_link_libraries(fake_driver PRIVATE fake_executor)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map")
target_link_options(fake_driver PRIVATE "LINKER:--version-script=${exports}")

add_fake_folder(fake_cupti_objects cupti)
add_fake_library(fake_cupti cupti ${toolkit_major} $<TARGET_OBJECTS:fake_cupti_objects>)
target_link_options(fake_cupti PRIVATE "LINKER:--version-script=${exports}")

include(tests/tests.cmake)
include(libraries.cmake OPTIONAL)

add_executable(cuda_program EXCLUDE_FROM_ALL cuda_program.c)
target_compile_options(cuda_program PRIVATE -g -O1)
target_link_libraries(cuda_program PRIVATE fake_driver Threads::Threads)
add_dependencies(fake_cuda cuda_program)
