# The plugin's host code needs no CUDA, so these run on any machine.
set(plugin ${PROJECT_SOURCE_DIR}/plugins/tensor_core)
aicf_add_test(tensor_core
  SOURCES stream_k_test.cpp tactic_test.cpp
          ${plugin}/problem.cpp ${plugin}/tactic.cpp ${plugin}/cost_model.cpp
  LIBRARIES aicf_test_problem aicf_ops aicf_formats aicf_platform)

if(TARGET aicf_gemm_estimates)
  aicf_add_python_test(tensor_core_fit fit_test.py ${PROJECT_BINARY_DIR})
endif()
