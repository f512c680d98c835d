# What --stacks native needs of the host's own code: lines and inlined functions, but no variables or types. Paths
# are relative to the project, since run files get shared.
target_compile_options(host PUBLIC $<$<CONFIG:Release,MinSizeRel>:-g1> -fasynchronous-unwind-tables
  "-fdebug-prefix-map=${PROJECT_SOURCE_DIR}/=" "-fdebug-prefix-map=${PROJECT_BINARY_DIR}=.")
if(GPUHOST_ONEDNN)
  file(REAL_PATH "${GPUHOST_ONEDNN}" onednn_folder)
  target_compile_options(host PRIVATE "-fdebug-prefix-map=${onednn_folder}=onednn")
endif()
if(GPUHOST_HAS_CUDA)
  target_compile_options(host PRIVATE "-fdebug-prefix-map=${nvtx3_nvToolsExt_h_DIR}=cuda/include")
endif()
