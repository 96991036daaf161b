set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/gate)
aicf_add_plugin(suspect SOURCES suspect.c)

aicf_add_test(gate SOURCES gate_test.cpp LIBRARIES aicf DEPENDS aicf_cli cpu suspect)
if(AICF_CUDA)
  aicf_add_test(gate_gpu GPU SOURCES gpu_test.cpp LIBRARIES aicf
                DEPENDS aicf_cli cuda_faults leaky_relu)
endif()
