# The plugin's host code needs no CUDA, so these run on any machine.
set(plugin ${PROJECT_SOURCE_DIR}/plugins/attention)
aicf_add_test(attention
  SOURCES jobs_test.cpp plan_test.cpp ${plugin}/obstacles.cpp ${plugin}/plan.cpp
  LIBRARIES aicf_test_problem aicf_ops aicf_formats aicf_platform)
