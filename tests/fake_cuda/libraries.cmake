# The fake cuBLASLt and cuDNN. Each is compiled as one unit, since parsing headers is most of the cost.
function(add_fake_library_objects folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_fake_objects(fake_${folder}_objects ${sources})
  set_target_properties(fake_${folder}_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(fake_${folder}_objects PRIVATE -O1 -ffp-contract=off)
endfunction()

# The inner loops, which are given only memory that has been checked, run at full speed in every build.
set_source_files_properties(library_common/dense_product.cpp library_common/number_format.cpp
  cudnn/scalar_functions.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

function(add_fake_math_library folder output_name soversion)
  add_fake_library_objects(${folder})
  add_fake_library(fake_${folder} ${output_name} ${soversion}
    $<TARGET_OBJECTS:fake_${folder}_objects> $<TARGET_OBJECTS:fake_library_common_objects>)
  target_link_options(fake_${folder} PRIVATE "LINKER:--version-script=${exports}" LINKER:--no-undefined)
endfunction()

add_fake_library_objects(library_common)
add_fake_math_library(cublaslt cublasLt ${toolkit_major})
add_fake_math_library(cudnn cudnn 9)

if(CMOCKA_LIBRARY)
  include(library_tests/tests.cmake)
endif()
