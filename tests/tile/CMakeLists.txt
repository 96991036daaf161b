aicf_add_test(tile SOURCES layout_test.cpp scheduler_test.cpp tma_rules_test.cpp LIBRARIES aicf::sdk)

if(AICF_CUDA)
  aicf_add_test(tile_nvrtc SOURCES nvrtc_test.cpp LIBRARIES CUDA::nvrtc)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
  target_compile_definitions(tile_nvrtc_test PRIVATE
    BASE_INCLUDE="${PROJECT_SOURCE_DIR}/base/include"
    SDK_INCLUDE="${PROJECT_SOURCE_DIR}/sdk/include" CUDA_INCLUDE="${cuda_include}")
endif()
