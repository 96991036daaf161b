# The plugin's host code needs no CUDA, so these run on any machine.
set(plugin ${PROJECT_SOURCE_DIR}/plugins/quantized)
aicf_add_test(quantized
  SOURCES jobs_test.cpp plan_test.cpp units_test.cpp ${plugin}/plan.cpp ${plugin}/problem.cpp)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/quantized)
aicf_add_plugin(plain_experts SOURCES plain_experts.cpp)
target_include_directories(plain_experts PRIVATE ${PROJECT_SOURCE_DIR})
aicf_add_python_test(quantized_ops_long ops_test.py ${PROJECT_BINARY_DIR})
