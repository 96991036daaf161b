add_library(core_rig STATIC rig.cpp)
target_include_directories(core_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(core_rig PUBLIC aicf aicf_doctest Threads::Threads)
target_compile_options(core_rig PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O0>)

aicf_add_test(core
  SOURCES api_test.cpp c_caller.c call_test.cpp dispatch_test.cpp record_test.cpp
          selection_test.cpp tuning_test.cpp
  LIBRARIES core_rig
  DEPENDS cpu)
aicf_add_test(core_gpu SOURCES gpu_test.cpp LIBRARIES core_rig GPU)

add_test(NAME example_caller COMMAND linear_cpu)
set_tests_properties(example_caller PROPERTIES
  PASS_REGULAR_EXPRESSION "y = ..0, 14., .0, 23.."
  ENVIRONMENT AICF_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache/example_caller)
