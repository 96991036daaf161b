aicf_add_test(streaming SOURCES loop_nest_test.cpp LIBRARIES aicf::sdk)
