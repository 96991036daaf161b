# A caller of a sanitized libaicf has to be linked with the same sanitizers.
aicf_add_python_test(install install_test.py ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                     ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER} ${AICF_SANITIZE})
