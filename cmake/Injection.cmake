# The library that gpuhost record injects. It is built into the binary, so it is found wherever that is installed.
# Adds it to `manifest`, and sets injection_target.
if(NOT GPUHOST_HAS_CUDA)
  return()
endif()

set(injection_target injection)
file(GLOB injection_sources CONFIGURE_DEPENDS host/inject/*.c host/trace/cupti/*.c)
foreach(name base/clock base/intern base/names base/nvidia_library base/stack base/status base/torch_names
        trace/annotations trace/domains trace/nvtx trace/recorder trace/unwind)
  list(APPEND injection_sources host/${name}.c)
endforeach()

# Without GH_CUDA_TOOLKIT, trace/nvtx.c emits nothing, which here would come straight back.
add_library(injection MODULE ${injection_sources})
set_target_properties(injection PROPERTIES OUTPUT_NAME gpuhost-inject C_VISIBILITY_PRESET hidden)
target_link_libraries(injection PRIVATE CudaHeaders Threads::Threads)
# It runs in other people's programs, and needs only the C library there.
target_compile_options(injection PRIVATE -O3 -fno-sanitize=all -fno-plt -fasynchronous-unwind-tables)
target_link_options(injection PRIVATE -fno-sanitize=all -static-libgcc -s
  LINKER:-z,nodelete LINKER:-z,defs LINKER:--exclude-libs,ALL)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU") # Inlines a range's way through four files. Clang would need another linker.
  target_compile_options(injection PRIVATE -flto)
  target_link_options(injection PRIVATE -O3 -flto=auto)
endif()
string(APPEND manifest "libgpuhost-inject.so|$<TARGET_FILE:injection>\n")
