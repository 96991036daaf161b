set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/decode)
aicf_add_plugin(plain_layers SOURCES plain_layers.cpp)
aicf_add_python_test(decode_ops_long ops_test.py ${PROJECT_BINARY_DIR})
