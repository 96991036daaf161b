set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/cli)
aicf_add_plugin(cli_first SOURCES mock_plugin.c)
aicf_add_plugin(cli_second SOURCES mock_plugin.c)
target_compile_definitions(cli_first PRIVATE MOCK_NAME="first" MOCK_PRIORITY=45000)
target_compile_definitions(cli_second PRIVATE MOCK_NAME="second" MOCK_PRIORITY=44000)

foreach(suite dispatch gate output racing)
  aicf_add_python_test(cli_${suite} ${suite}_test.py ${PROJECT_BINARY_DIR})
endforeach()
aicf_add_python_test(cli_gpu gpu_test.py ${PROJECT_BINARY_DIR})
set_tests_properties(cli_gpu PROPERTIES LABELS gpu)

if(TARGET cudnn)
  add_library(old_cudnn SHARED old_cudnn.c)
  set_target_properties(old_cudnn PROPERTIES
    OUTPUT_NAME cudnn SOVERSION 9 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/old_cudnn)
  aicf_add_python_test(cli_cudnn cudnn_test.py ${PROJECT_BINARY_DIR})
endif()
