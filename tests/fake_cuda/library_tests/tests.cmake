# Tests of the fake cuBLASLt and cuDNN.
add_fake_objects(fake_library_test_support "${CMAKE_CURRENT_LIST_DIR}/buffers.c")

# Runs NAME_test.c once plainly, and once with each of the FAKE_CUDA settings that follow.
function(add_fake_library_test name library)
  set(program fake_${name}_test)
  add_executable(${program} EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/${name}_test.c")
  target_link_libraries(${program} PRIVATE host fake_library_test_support ${library} "${CMOCKA_LIBRARY}" m)
  add_dependencies(tests ${program})
  foreach(setting "" ${ARGN})
    string(JOIN "/" test fake ${name} ${setting})
    add_test(NAME ${test} COMMAND ${program})
    # The search path keeps a toolkit's real libraries from being found first.
    set_tests_properties(${test} PROPERTIES TIMEOUT 120
      ENVIRONMENT "FAKE_CUDA=${setting};LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake_cuda")
  endforeach()
endfunction()

add_fake_library_test(cublaslt fake_cublaslt lt_refuses lt_refuses_bias)
add_fake_library_test(cudnn_graph fake_cudnn)
add_fake_library_test(cudnn_attention fake_cudnn cudnn_wrong cudnn_refuses cudnn_version=91001)
