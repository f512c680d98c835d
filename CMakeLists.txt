cmake_minimum_required(VERSION 3.20)
project(gpuhost VERSION 0.1.0 LANGUAGES C CXX)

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

# What the binary carries: the FFI declarations, the Lua library, the ready scripts, the SQL, and what
# users' kernels are compiled with.
file(GLOB binding_headers CONFIGURE_DEPENDS bindings/*.h)
set(declarations "${PROJECT_BINARY_DIR}/declarations.h")
add_custom_command(OUTPUT "${declarations}"
  COMMAND "${CMAKE_COMMAND}" "-DSOURCE_DIR=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${declarations}"
          -P "${PROJECT_SOURCE_DIR}/cmake/Declarations.cmake"
  DEPENDS ${binding_headers} cmake/Declarations.cmake VERBATIM)

file(GLOB_RECURSE embedded_sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
  lua/*.lua lua/*.html lua/*.css lua/*.js lua/*.sql scripts/*.lua host/store/sql/*.sql host/inject/python/*.py
  host/device/simt/*.hpp host/device/simt/*.cuh host/device/simt/checks.cpp host/device/simt/kernel.cpp)
set(manifest "declarations.h|${declarations}\nlua/argparse.lua|${ARGPARSE_FILE}\n")
foreach(source IN LISTS embedded_sources)
  string(REGEX REPLACE "^host/(store|device|inject)/" "" path "${source}")
  string(APPEND manifest "${path}|${PROJECT_SOURCE_DIR}/${source}\n")
endforeach()
include(cmake/Injection.cmake)
file(GENERATE OUTPUT embedded.txt CONTENT "${manifest}")
add_custom_command(OUTPUT embedded_files.c
  COMMAND "${CMAKE_COMMAND}" -DMANIFEST=embedded.txt -DOUTPUT=embedded_files.c
          -P "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake"
  DEPENDS ${embedded_sources} ${injection_target} "${declarations}" "${ARGPARSE_FILE}" "${PROJECT_BINARY_DIR}/embedded.txt"
          cmake/Embed.cmake VERBATIM)

# Object libraries, because the linker would drop from an archive whatever only the FFI calls.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS host/*.c)
list(FILTER host_sources EXCLUDE REGEX "/host/(vm/main\\.c$|inject/)")
if(GPUHOST_HAS_CUDA)
  include(cmake/CudaKernels.cmake)
else()
  list(FILTER host_sources EXCLUDE REGEX "/host/(device/cuda|trace/cupti)/")
endif()
add_library(host OBJECT ${host_sources} embedded_files.c ${kernel_images_source})
target_compile_definitions(host PRIVATE GH_VERSION="${PROJECT_VERSION}")
set_source_files_properties(host/os/system.c PROPERTIES
  COMPILE_DEFINITIONS "GH_COMPILER=\"${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}\"")
target_link_libraries(host PUBLIC LuaJIT SQLite oneDNN yajl libedit PCRE2 xxHash zlib libdw
  OpenMP::OpenMP_C Threads::Threads mvec m)
target_compile_options(host PRIVATE -fno-plt) # An operator makes a dozen calls into the C library.
if(GPUHOST_HAS_CUDA)
  target_compile_definitions(host PRIVATE GH_CUDA_TOOLKIT="${GPUHOST_CUDA_VERSION}")
  target_link_libraries(host PUBLIC CudaHeaders)
endif()

# The CPU kernels, once for each instruction set. Integer tensors wrap on overflow.
file(GLOB kernel_sources CONFIGURE_DEPENDS host/device/cpu/kernels/*.cpp)
set_source_files_properties(host/device/cpu/kernels/generate.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
set(baseline_flags "")
set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
foreach(isa baseline avx2 avx512)
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_compile_definitions(kernels_${isa} PRIVATE GH_ISA=gh_${isa} GH_ISA_ENTRY=gh_cpu_run_${isa})
  target_compile_options(kernels_${isa} PRIVATE
    ${${isa}_flags} -fno-exceptions -fno-rtti -fno-math-errno -fno-trapping-math -fwrapv)
  target_link_libraries(kernels_${isa} PRIVATE OpenMP::OpenMP_CXX)
  target_sources(host INTERFACE $<TARGET_OBJECTS:kernels_${isa}>)
endforeach()

# The emulator, which the fake GPU shares. Sanitizers and shadow stacks cannot follow its fibres.
set(simt_folder "${PROJECT_SOURCE_DIR}/host/device/simt")
add_library(simt OBJECT "${simt_folder}/fibre.cpp" "${simt_folder}/kernel.cpp" "${simt_folder}/module.cpp"
  "${simt_folder}/scheduler.cpp")
set_target_properties(simt PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(simt PRIVATE -O2 -fvisibility=hidden -fno-sanitize=all -fcf-protection=none)
add_library(emulator OBJECT "${simt_folder}/emulator.cpp" "${simt_folder}/translate.cpp")
target_sources(host INTERFACE $<TARGET_OBJECTS:simt> $<TARGET_OBJECTS:emulator>)

add_executable(gpuhost host/vm/main.c)
target_link_libraries(gpuhost PRIVATE host)
set_target_properties(gpuhost PROPERTIES ENABLE_EXPORTS ON)
include(cmake/Install.cmake)
include(cmake/Stacks.cmake)

enable_testing()
add_subdirectory(tests)
