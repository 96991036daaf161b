# The cases that hold on every device are compiled once. Each suite adds its own device.
add_library(aicf_test_values OBJECT values_test.cpp attention_test.cpp quantized_test.cpp
            runner.cpp marked_attention.cpp)
target_link_libraries(aicf_test_values PUBLIC aicf aicf_test_problem aicf_doctest)
if(NOT MSVC)
  target_compile_options(aicf_test_values PRIVATE -O0)
endif()
set(libraries aicf_test_values aicf_test_problem Threads::Threads)

aicf_add_test(plugins SOURCES cpu_test.cpp indices_test.cpp LIBRARIES ${libraries} DEPENDS cpu LONG)
if(TARGET blas)
  aicf_add_test(plugins_blas SOURCES blas_test.cpp LIBRARIES aicf Threads::Threads DEPENDS blas)
endif()
if(AICF_CUDA)
  aicf_add_test(plugins_gpu SOURCES gpu_test.cpp guest_test.cpp LIBRARIES ${libraries}
                DEPENDS attention cublas naive quantized smem_tiled streaming GPU LONG)
  # They watch the free memory of the GPU.
  set_tests_properties(plugins_gpu plugins_gpu_long PROPERTIES RUN_SERIAL ON)
endif()
