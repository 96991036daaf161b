aicf_add_test(formats
  SOURCES file_test.cpp npy_test.cpp problem_test.cpp tensor_test.cpp workload_test.cpp
  LIBRARIES aicf_formats aicf_platform)

aicf_add_python_test(numpy numpy_test.py ${PROJECT_BINARY_DIR}/bin/aicf)
