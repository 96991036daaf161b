# The cases that hold on every device are compiled once. Each suite adds its own device.
add_library(aicf_test_values OBJECT values_test.cpp runner.cpp)
target_link_libraries(aicf_test_values PUBLIC aicf aicf_test_problem aicf_doctest)
if(NOT MSVC)
  target_compile_options(aicf_test_values PRIVATE -O0)
endif()
set(libraries aicf_test_values aicf_test_problem Threads::Threads)

aicf_add_test(plugins SOURCES cpu_test.cpp LIBRARIES ${libraries} DEPENDS cpu)
if(AICF_CUDA)
  aicf_add_test(plugins_gpu SOURCES gpu_test.cpp LIBRARIES ${libraries} DEPENDS naive smem_tiled streaming GPU)
endif()
