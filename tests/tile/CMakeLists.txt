aicf_add_test(tile SOURCES layout_test.cpp scheduler_test.cpp tma_rules_test.cpp LIBRARIES aicf::sdk)

if(AICF_CUDA)
  aicf_add_test(tile_nvrtc SOURCES nvrtc_test.cpp LIBRARIES CUDA::nvrtc)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
  target_compile_definitions(tile_nvrtc_test PRIVATE
    BASE_INCLUDE="${PROJECT_SOURCE_DIR}/base/include"
    SDK_INCLUDE="${PROJECT_SOURCE_DIR}/sdk/include" CUDA_INCLUDE="${cuda_include}")

  aicf_add_test(tile_gpu SOURCES gpu_test.cu LIBRARIES aicf::sdk GPU)
  set_target_properties(tile_gpu_test PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES OFF)
  target_compile_options(tile_gpu_test PRIVATE --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a)
endif()
