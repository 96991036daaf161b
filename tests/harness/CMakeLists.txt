aicf_add_test(harness
  SOURCES data_test.cpp rules_test.cpp gallery_test.cpp coverage_test.cpp model_test.cpp
  LIBRARIES aicf_harness DEPENDS aicf_cli aicf_gallery LONG)
# ASan would turn the gallery's crashes into plain exits.
set_property(TEST harness harness_long APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=handle_segv=0)
if(AICF_CUDA)
  aicf_add_test(harness_gpu GPU SOURCES gpu_test.cpp
                LIBRARIES aicf_harness aicf::sdk DEPENDS aicf_cli aicf_gallery)
endif()
aicf_add_python_test(check_command check_command_test.py ${PROJECT_BINARY_DIR})
