# Broken plugins that `aicf check` must fail. tests/harness/ holds the reason for which each must.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/gallery)
add_custom_target(aicf_gallery)

aicf_add_plugin(gemm_faults SOURCES gemm_faults.cpp)
aicf_optimise_lightly(gemm_faults)
if(AICF_SANITIZE)  # its null read is on purpose, and must crash as it would for a user
  target_compile_options(gemm_faults PRIVATE -fno-sanitize=null)
endif()
add_dependencies(aicf_gallery gemm_faults)

aicf_add_plugin(row_faults SOURCES row_faults.cpp)
aicf_optimise_lightly(row_faults)
add_dependencies(aicf_gallery row_faults)

aicf_add_plugin(model_faults SOURCES model_faults.cpp)
aicf_optimise_lightly(model_faults)
add_dependencies(aicf_gallery model_faults)

if(AICF_CUDA)
  aicf_add_plugin(cuda_faults SOURCES cuda_faults.cu)
  add_dependencies(aicf_gallery cuda_faults)
endif()

# Built by hand, as a plugin in C may be.
foreach(fault sound prints needs_options exports_a_helper other_major short_variant bad_name
        repeated_name no_launch init_fails init_crashes init_needs_gpu shutdown_crashes
        shares_instance_state stays_loaded leaves_a_thread unknown_op no_reference needs_gpu)
  add_library(gallery_${fault} MODULE plugin_faults.c)
  set_target_properties(gallery_${fault} PROPERTIES
    PREFIX "" OUTPUT_NAME ${fault} C_VISIBILITY_PRESET hidden)
  target_compile_definitions(gallery_${fault} PRIVATE FAULT="${fault}")
  target_link_libraries(gallery_${fault} PRIVATE aicf::abi Threads::Threads)
  add_dependencies(aicf_gallery gallery_${fault})
endforeach()
target_compile_definitions(gallery_exports_a_helper PRIVATE EXPORTS_A_HELPER)
if(NOT WIN32)
  target_link_options(gallery_stays_loaded PRIVATE LINKER:-z,nodelete)
endif()
