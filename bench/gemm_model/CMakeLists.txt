# These link the plugin's objects, since they reach tactics that no variant offers.
add_executable(aicf_gemm_survey survey.cpp)
add_library(aicf_gemm_estimates MODULE estimates.cpp)
foreach(target aicf_gemm_survey aicf_gemm_estimates)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:tensor_core>)
  target_link_libraries(${target} PRIVATE aicf_harness aicf_fmt aicf::sdk CUDA::cudart_static)
  add_dependencies(${target} tensor_core)
endforeach()
add_dependencies(aicf_gemm_survey cublas)
set_target_properties(aicf_gemm_estimates PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
