# Compiles CUDA sources for the CPU, in the three steps that host/device/simt/prelude.hpp describes.
add_executable(simt_translate EXCLUDE_FROM_ALL simt_translate.cpp "${simt_folder}/translate.cpp")

# An object library whose kernels simt::find_kernel knows by name.
function(add_emulated_kernels target)
  set(translations "")
  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM name)
    set(stem "${CMAKE_CURRENT_BINARY_DIR}/${target}_${name}")
    add_custom_command(OUTPUT "${stem}.cpp"
      COMMAND "${CMAKE_CXX_COMPILER}" -std=gnu++17 -fno-exceptions -E -x c++ -include "${simt_folder}/prelude.hpp"
              "-I${PROJECT_SOURCE_DIR}" "-I${PROJECT_SOURCE_DIR}/host" -isystem "${cuda_h_DIR}"
              -isystem "${cuda_h_DIR}/cccl" -MD -MF "${stem}.d" -MT "${stem}.cpp" "${source}" -o "${stem}.ii"
      COMMAND simt_translate "${stem}.ii" "${stem}.cpp"
      DEPENDS "${source}" simt_translate DEPFILE "${stem}.d" VERBATIM)
    list(APPEND translations "${stem}.cpp")
  endforeach()
  add_fake_objects(${target} ${translations} "${simt_folder}/checks.cpp")
  # Warnings are nvcc's business. ASan's fake stacks cannot follow fibres.
  target_compile_options(${target} PRIVATE -w -O1 -fvisibility=hidden -fno-exceptions -fno-strict-aliasing
    -fno-math-errno -ffp-contract=off -fwrapv -fsanitize=alignment --param=asan-use-after-return=0)
endfunction()
