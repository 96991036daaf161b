set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/gate)
aicf_add_plugin(suspect SOURCES suspect.c)
if(NOT WIN32)
  add_library(suspect_helper SHARED helper.c)
  aicf_add_plugin(dependent_suspect SOURCES suspect.c)
  target_compile_definitions(dependent_suspect PRIVATE SUSPECT_HAS_HELPER)
  target_link_libraries(dependent_suspect PRIVATE suspect_helper)
  set_target_properties(dependent_suspect PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../lib)
  add_dependencies(suspect dependent_suspect)
endif()

aicf_add_test(gate SOURCES gate_test.cpp worker_test.cpp LIBRARIES aicf DEPENDS aicf_cli cpu suspect)
aicf_add_test(trust SOURCES trust_test.cpp LIBRARIES aicf Threads::Threads DEPENDS aicf_cli suspect)
if(AICF_CUDA)
  aicf_add_test(gate_gpu GPU SOURCES gpu_test.cpp LIBRARIES aicf
                DEPENDS aicf_cli cuda_faults leaky_relu)
endif()
