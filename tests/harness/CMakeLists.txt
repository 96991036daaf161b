aicf_add_test(harness SOURCES data_test.cpp rules_test.cpp gallery_test.cpp coverage_test.cpp
              LIBRARIES aicf_harness aicf::sdk DEPENDS aicf_cli aicf_gallery)
# ASan would turn the gallery's crashes into plain exits.
set_property(TEST harness APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=handle_segv=0)
set_tests_properties(harness PROPERTIES COST 100 TIMEOUT 1800)  # the longest start first
if(AICF_CUDA)
  aicf_add_test(harness_gpu GPU SOURCES gpu_test.cpp
                LIBRARIES aicf_harness aicf::sdk DEPENDS aicf_cli aicf_gallery)
endif()
aicf_add_python_test(check_command check_command_test.py ${PROJECT_BINARY_DIR})
