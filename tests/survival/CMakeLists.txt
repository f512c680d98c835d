# The quick forms of the survival tests; full.sh has the long ones.
foreach(name signals crowd chains trees)
  add_specs(survival/${name} tests/survival/${name}_spec.lua)
endforeach()
if(GPUHOST_HAS_CUDA)
  add_specs_on(cuda survival/gpu_chains tests/survival/chains_spec.lua "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake_cuda")
endif()

# The rest cannot share a process with AddressSanitizer.
if(GPUHOST_SANITIZE)
  return()
endif()

add_library(faults SHARED EXCLUDE_FROM_ALL faults.c)
add_dependencies(tests faults)
add_specs(survival/faults tests/survival/faults_spec.lua)
set_tests_properties(survival/faults PROPERTIES TIMEOUT 7200) # for full.sh

# The recorder and the collector under ThreadSanitizer. In an archive, a planted copy of a source takes its place.
set(host "${PROJECT_SOURCE_DIR}/host")
file(GLOB watched_sources CONFIGURE_DEPENDS "${host}/base/*.c" "${host}/trace/*.c")
list(FILTER watched_sources EXCLUDE REGEX "/(embedded|symbols)\\.c$")
add_library(watched STATIC EXCLUDE_FROM_ALL threads_test.c ${watched_sources})
target_compile_options(watched PUBLIC -O1 -g1 -fsanitize=thread)
target_link_options(watched PUBLIC -fsanitize=thread)
target_link_libraries(watched PUBLIC Threads::Threads ${CMAKE_DL_LIBS} stdc++)

# The program must be clean as it is, and have a race once `plant` is done to `source`.
function(add_threads_tests part source plant)
  foreach(program ${part} planted_${part})
    add_executable(threads_${program} EXCLUDE_FROM_ALL "${host}/${source}")
    target_link_libraries(threads_${program} PRIVATE watched)
    add_dependencies(tests threads_${program})
    add_test(NAME survival/threads/${program}
             COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/threads.sh" $<TARGET_FILE:threads_${program}> ${part})
    set_tests_properties(survival/threads/${program} PROPERTIES TIMEOUT 300
                         ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake_cuda")
  endforeach()
  target_compile_options(threads_planted_${part} PRIVATE -D${plant} -include "${CMAKE_CURRENT_SOURCE_DIR}/planted_race.h")
  set_property(TEST survival/threads/planted_${part} APPEND PROPERTY ENVIRONMENT TRIES=20)
  set_tests_properties(survival/threads/planted_${part} PROPERTIES PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endfunction()

add_threads_tests(recorder trace/recorder.c PLANT_NO_RELEASE)
if(GPUHOST_HAS_CUDA)
  file(GLOB collector_sources CONFIGURE_DEPENDS "${host}/trace/cupti/*.c")
  target_sources(watched PRIVATE ${collector_sources} "${host}/device/cuda/driver.c")
  target_compile_definitions(watched PUBLIC GH_CUDA_TOOLKIT="${GPUHOST_CUDA_VERSION}")
  target_link_libraries(watched PUBLIC CudaHeaders)
  add_threads_tests(collector trace/cupti/callbacks.c PLANT_NO_LOCKS)
endif()
