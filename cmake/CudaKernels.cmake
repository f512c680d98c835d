# Compiles host/device/cuda/kernels to PTX, assembles that for each architecture, and adds it all to the target `host`
# as the table of host/device/cuda/kernel_images.h.
include("${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/IncludeBytes.cmake")

# Source lines treble a cubin's size. Compressing wins that back, but slows each start, so one GPU's are left as they are.
list(LENGTH architectures architecture_count)
set(is_compressed 0)
set(ending "")
if(architecture_count GREATER 1)
  set(is_compressed 1)
  set(ending .gz)
endif()

set(ptxas_options --warn-on-spills --generate-line-info)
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
    DEPENDS "${source}" "${CMAKE_CURRENT_LIST_DIR}/RelativePaths.cmake" DEPFILE "${ptx}.d" VERBATIM)
  foreach(form IN LISTS architectures ITEMS ptx)
    set(image "${ptx}")
    if(NOT form STREQUAL "ptx")
      set(cubin "${folder}/${module}.sm_${form}.cubin")
      set(image "${cubin}${ending}")
      add_custom_command(OUTPUT "${cubin}"
        COMMAND "${GPUHOST_NVCC}" -cubin -arch=sm_${form} -Xptxas ${ptxas_options} ${${module}_options} "${ptx}" -o "${cubin}"
        DEPENDS "${ptx}" VERBATIM)
      add_custom_command(OUTPUT "${cubin}.gz"
        COMMAND "${CMAKE_COMMAND}" "-DFILE=${cubin}" -P "${CMAKE_CURRENT_LIST_DIR}/Compress.cmake"
        DEPENDS "${cubin}" VERBATIM)
    endif()
    list(APPEND images "${image}")
    set(symbol gh_image_${module}_${form})
    gpuhost_include_bytes(text ${symbol} "${image}")
    string(APPEND modules_${form} "[GH_MODULE_${module}] = {${symbol}, ${symbol}_end}, ")
  endforeach()
endforeach()

list(JOIN module_names "," module_names)
target_compile_definitions(CudaHeaders INTERFACE GH_MODULES=${module_names})

string(APPEND text "const gh_kernel_images gh_embedded_kernels[] = {\n")
foreach(architecture IN LISTS architectures)
  string(APPEND text "    {${architecture}, 0, ${is_compressed}, {${modules_${architecture}}}},\n")
endforeach()
string(APPEND text "    {GH_OLDEST_ARCHITECTURE, 1, 0, {${modules_ptx}}},\n};\n")
set(kernel_images_source "${PROJECT_BINARY_DIR}/kernel_images.c")
file(GENERATE OUTPUT "${kernel_images_source}" CONTENT "${text}")
set_source_files_properties("${kernel_images_source}" PROPERTIES OBJECT_DEPENDS "${images}")

# A target of its own, so that make compiles the host meanwhile.
add_library(kernel_images OBJECT "${kernel_images_source}" ${images})
target_link_libraries(kernel_images PRIVATE CudaHeaders)
target_sources(host INTERFACE $<TARGET_OBJECTS:kernel_images>)
