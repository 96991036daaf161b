add_library(core_rig STATIC rig.cpp)
target_include_directories(core_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(core_rig PUBLIC aicf aicf_doctest Threads::Threads)
target_compile_options(core_rig PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O0>)

aicf_add_test(core
  SOURCES api_test.cpp c_caller.c call_test.cpp dispatch_test.cpp fused_test.cpp
          record_test.cpp selection_test.cpp tuning_test.cpp
  LIBRARIES core_rig
  DEPENDS cpu)
if(NOT WIN32)
  aicf_add_test(core_gpu SOURCES gpu_test.cpp LIBRARIES core_rig GPU)
endif()

add_test(NAME example_caller COMMAND linear_cpu)
set_tests_properties(example_caller PROPERTIES
  PASS_REGULAR_EXPRESSION "y = ..0, 14., .0, 23.."
  ENVIRONMENT AICF_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache/example_caller)

if(AICF_NVTX_INCLUDE_DIR)
  add_library(nvtx_listener MODULE nvtx_listener.c)
  target_include_directories(nvtx_listener SYSTEM PRIVATE ${AICF_NVTX_INCLUDE_DIR})
  set_target_properties(nvtx_listener PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME launch_has_nvtx_range COMMAND linear_cpu)
  set_tests_properties(launch_has_nvtx_range PROPERTIES
    PASS_REGULAR_EXPRESSION "begin [a-z]+/gemm[a-z_]*\nend\n"
    ENVIRONMENT "NVTX_INJECTION64_PATH=$<TARGET_FILE:nvtx_listener>;AICF_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache/nvtx")
endif()
