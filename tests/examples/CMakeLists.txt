aicf_add_python_test(example_ops example_ops_test.py ${PROJECT_BINARY_DIR})

# The tests of `aicf describe` and of the jit plugin load it.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/examples)
aicf_add_plugin(blend SOURCES blend.c)
