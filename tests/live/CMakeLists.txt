set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/live/builds)

set(builds "")
foreach(kind plus minus wrong crashing hanging dependent with_op)
  aicf_add_plugin(live_${kind} SOURCES fixture.c)
  target_compile_definitions(live_${kind} PRIVATE FIXTURE_${kind})
  list(APPEND builds live_${kind})
endforeach()
add_library(live_dependency SHARED ../loader/dependency.c)
set_target_properties(live_dependency PROPERTIES
  PREFIX lib RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(live_dependent PRIVATE live_dependency)
set_target_properties(live_dependent PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")

add_library(live_rig STATIC rig.cpp)
target_include_directories(live_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(live_rig PUBLIC aicf aicf_doctest aicf_test_process Threads::Threads)
target_compile_options(live_rig PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O0>)
add_dependencies(live_rig ${builds})

# It has the gate off, so that the thread preset need not build the command.
aicf_add_test(live SOURCES reload_test.cpp swap_test.cpp LIBRARIES live_rig)
aicf_add_test(live_gate SOURCES gate_test.cpp LIBRARIES live_rig DEPENDS aicf_cli)

if(AICF_CUDA)
  foreach(kind plus minus)
    aicf_add_plugin(live_gpu_${kind} SOURCES fixture.cu CUDA_ARCHITECTURES 80)
    target_compile_definitions(live_gpu_${kind} PRIVATE FIXTURE_${kind})
  endforeach()
  aicf_add_test(live_gpu SOURCES gpu_test.cpp LIBRARIES live_rig
                DEPENDS live_gpu_plus live_gpu_minus GPU)
  set_tests_properties(live_gpu PROPERTIES RUN_SERIAL ON)  # it watches the free memory of the GPU
endif()
