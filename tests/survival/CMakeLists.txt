# The quick forms of the survival tests; full.sh has the long ones.
foreach(name signals crowd)
  add_specs(survival/${name} tests/survival/${name}_spec.lua)
endforeach()

# The rest cannot share a process with AddressSanitizer.
if(GPUHOST_SANITIZE)
  return()
endif()

add_library(faults SHARED EXCLUDE_FROM_ALL faults.c)
add_dependencies(tests faults)
add_specs(survival/faults tests/survival/faults_spec.lua)
