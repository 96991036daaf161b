aicf_add_test(sdk SOURCES barrier_test.cpp dtype_test.cpp gemm_test.cpp LIBRARIES aicf_formats)
