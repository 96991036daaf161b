# It needs ops/ and formats/, which a suite links by themselves or as part of libaicf.
add_library(aicf_test_problem OBJECT problem.cpp)
target_include_directories(aicf_test_problem PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR})
target_link_libraries(aicf_test_problem PUBLIC aicf::sdk)
aicf_optimise_lightly(aicf_test_problem)

aicf_add_test(ops SOURCES contract_test.cpp reference_test.cpp bounds_test.cpp
                          attention_test.cpp quantized_test.cpp
              LIBRARIES aicf_test_problem aicf_ops aicf_formats aicf_platform)
