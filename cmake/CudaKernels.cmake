# Compiles host/device/cuda/kernels to PTX, assembles that for each architecture, and embeds it all as the
# table of host/device/cuda/kernel_images.h. Sets kernel_images_source.
set(GPUHOST_CUDA_ARCHITECTURES "" CACHE STRING "Such as 80;90. By default 80, 90 and Blackwell's that the toolkit has")
set(architectures ${GPUHOST_CUDA_ARCHITECTURES})
if(NOT architectures)
  execute_process(COMMAND "${GPUHOST_NVCC}" --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
  foreach(architecture 80 90 100 120)
    if(known MATCHES "sm_${architecture}\n")
      list(APPEND architectures ${architecture})
    endif()
  endforeach()
endif()
list(SORT architectures COMPARE NATURAL)

# Source lines stay in the PTX, for the checks of the fake GPU. In the cubins they would treble the size.
set(ptxas_options --warn-on-spills --suppress-debug-info)
set(nvcc_options -std=c++17 -arch=compute_80 "-I${PROJECT_SOURCE_DIR}" "-I${PROJECT_SOURCE_DIR}/host")
if(GPUHOST_WERROR)
  list(APPEND ptxas_options --warning-as-error)
  list(APPEND nvcc_options --Werror all-warnings)
endif()
list(JOIN ptxas_options "," ptxas_options)
# Random numbers must come out as they do on the CPU.
set(generate_options --fmad=false)
set(scan_options --fmad=false)

set(folder "${PROJECT_BINARY_DIR}/kernels")
file(MAKE_DIRECTORY "${folder}")
file(GLOB cuda_kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/host/device/cuda/kernels/*.cu")
set(images "")
set(text "#include \"device/cuda/kernel_images.h\"\n")
foreach(source IN LISTS cuda_kernels)
  cmake_path(GET source STEM module)
  list(APPEND module_names GH_MODULE_${module})
  set(ptx "${folder}/${module}.ptx")
  add_custom_command(OUTPUT "${ptx}"
    COMMAND "${GPUHOST_NVCC}" -ptx -lineinfo ${nvcc_options} ${${module}_options} -MD -MF "${ptx}.d" "${source}" -o "${ptx}"
    COMMAND "${CMAKE_COMMAND}" "-DFILE=${ptx}" "-DFOLDER=${PROJECT_SOURCE_DIR}" -P "${CMAKE_CURRENT_LIST_DIR}/RelativePaths.cmake"
    DEPENDS "${source}" DEPFILE "${ptx}.d" VERBATIM)
  foreach(form IN LISTS architectures ITEMS ptx)
    set(image "${ptx}")
    if(NOT form STREQUAL "ptx")
      set(image "${folder}/${module}.sm_${form}.cubin")
      add_custom_command(OUTPUT "${image}"
        COMMAND "${GPUHOST_NVCC}" -cubin -arch=sm_${form} -Xptxas ${ptxas_options} ${${module}_options} "${ptx}" -o "${image}"
        DEPENDS "${ptx}" VERBATIM)
    endif()
    list(APPEND images "${image}")
    set(symbol gh_image_${module}_${form})
    string(APPEND text "extern const char ${symbol}[] __attribute__((visibility(\"hidden\")));\n"
      "__asm__(\".pushsection .rodata; .balign 64; ${symbol}: .incbin \\\"${image}\\\"; .byte 0; .popsection\");\n")
    string(APPEND modules_${form} "[GH_MODULE_${module}] = ${symbol}, ")
  endforeach()
endforeach()

list(JOIN module_names "," module_names)
target_compile_definitions(CudaHeaders INTERFACE GH_MODULES=${module_names})

string(APPEND text "const gh_kernel_images gh_embedded_kernels[] = {\n")
foreach(architecture IN LISTS architectures)
  string(APPEND text "    {${architecture}, 0, {${modules_${architecture}}}},\n")
endforeach()
string(APPEND text "    {GH_OLDEST_ARCHITECTURE, 1, {${modules_ptx}}},\n};\n")
set(kernel_images_source "${PROJECT_BINARY_DIR}/kernel_images.c")
file(GENERATE OUTPUT "${kernel_images_source}" CONTENT "${text}")
set_source_files_properties("${kernel_images_source}" PROPERTIES OBJECT_DEPENDS "${images}")
