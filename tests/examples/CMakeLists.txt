aicf_add_python_test(example_ops example_ops_test.py ${PROJECT_BINARY_DIR})
