cmake_minimum_required(VERSION 3.20)
project(gpuhost VERSION 0.1.0 LANGUAGES C CXX)

option(BUILD_TESTING "Define the tests" ON)
option(GPUHOST_WERROR "Treat warnings as errors" OFF)
option(GPUHOST_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)

add_compile_definitions(_GNU_SOURCE)
# Function tables fix their entries' parameters, so unused ones are no fault.
add_compile_options(-Wall -Wextra -Wno-unused-parameter)
include_directories("${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/host")
if(GPUHOST_WERROR)
  add_compile_options(-Werror)
endif()
if(GPUHOST_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# What the binary carries: the FFI declarations, the Lua library, the ready scripts, the SQL, what
# users' kernels are compiled with, and the source that the lines of our own GPU kernels refer to.
file(GLOB binding_headers CONFIGURE_DEPENDS bindings/*.h)
set(declarations "${PROJECT_BINARY_DIR}/declarations.h")
add_custom_command(OUTPUT "${declarations}"
  COMMAND "${CMAKE_COMMAND}" "-DSOURCE_DIR=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${declarations}"
          -P "${PROJECT_SOURCE_DIR}/cmake/Declarations.cmake"
  DEPENDS ${binding_headers} cmake/Declarations.cmake VERBATIM)

file(GLOB_RECURSE embedded_sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
  lua/*.lua lua/*.html lua/*.css lua/*.js lua/*.sql lua/*.cuh scripts/*.lua host/store/sql/*.sql host/inject/python/*.py)
file(GLOB cuda_kernel_sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" host/device/cuda/kernels/* host/device/*.h)
list(APPEND embedded_sources ${cuda_kernel_sources})
set(manifest "declarations.h|${declarations}\nlua/argparse.lua|${ARGPARSE_FILE}\n")
foreach(source IN LISTS embedded_sources)
  string(REGEX REPLACE "^host/(store|inject)/" "" path "${source}")
  string(APPEND manifest "${path}|${PROJECT_SOURCE_DIR}/${source}\n")
endforeach()
include(cmake/Injection.cmake)
file(GENERATE OUTPUT embedded.txt CONTENT "${manifest}")
add_custom_command(OUTPUT embedded_files.c
  COMMAND "${CMAKE_COMMAND}" -DMANIFEST=embedded.txt -DOUTPUT=embedded_files.c
          -P "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake"
  DEPENDS ${embedded_sources} ${injection_target} "${declarations}" "${ARGPARSE_FILE}" "${PROJECT_BINARY_DIR}/embedded.txt"
          cmake/Embed.cmake cmake/IncludeBytes.cmake VERBATIM)

# Object libraries, because the linker would drop from an archive whatever only the FFI calls.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS host/*.c)
list(FILTER host_sources EXCLUDE REGEX "/host/(vm/main\\.c$|inject/|device/ptx/)")
if(NOT GPUHOST_HAS_CUDA)
  list(FILTER host_sources EXCLUDE REGEX "/host/(device/cuda|trace/cupti)/")
endif()
add_library(host OBJECT ${host_sources} embedded_files.c)
target_compile_definitions(host PRIVATE GH_VERSION="${PROJECT_VERSION}")
set_source_files_properties(host/os/system.c PROPERTIES
  COMPILE_DEFINITIONS "GH_COMPILER=\"${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}\"")
target_link_libraries(host PUBLIC LuaJIT SQLite oneDNN yajl libedit PCRE2 Oniguruma utf8proc xxHash zlib libdw
  OpenMP::OpenMP_C Threads::Threads mvec m)
target_compile_options(host PRIVATE -fno-plt) # An operator makes a dozen calls into the C library.
if(GPUHOST_HAS_CUDA)
  target_compile_definitions(host PRIVATE GH_CUDA_TOOLKIT="${GPUHOST_CUDA_VERSION}")
  target_link_libraries(host PUBLIC CudaHeaders)
  include(cmake/CudaKernels.cmake)
endif()

include(cmake/CpuKernels.cmake)

# The PTX executor, which the fake GPU shares. Its results must not depend on which operations the compiler fuses.
file(GLOB ptx_sources CONFIGURE_DEPENDS host/device/ptx/*.c)
function(add_ptx_objects target)
  add_library(${target} OBJECT ${ARGN} ${ptx_sources})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_compile_options(${target} PRIVATE
    -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math -Wno-missing-field-initializers)
  target_link_libraries(${target} PUBLIC xxHash Threads::Threads m)
endfunction()
add_ptx_objects(ptx)
target_sources(host INTERFACE $<TARGET_OBJECTS:ptx>)

add_executable(gpuhost host/vm/main.c)
target_link_libraries(gpuhost PRIVATE host)
set_target_properties(gpuhost PROPERTIES ENABLE_EXPORTS ON)
include(cmake/Install.cmake)
include(cmake/Stacks.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
