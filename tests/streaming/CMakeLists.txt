aicf_add_test(streaming LIBRARIES aicf::sdk
  SOURCES elementwise_test.cpp loop_nest_test.cpp loops_test.cpp rows_test.cpp smem_tiled_test.cpp)
target_include_directories(streaming_test PRIVATE ${PROJECT_SOURCE_DIR})

if(TARGET CUDA::nvrtc)
  aicf_add_test(streaming_nvrtc SOURCES nvrtc_test.cpp LIBRARIES CUDA::nvrtc)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
  target_compile_definitions(streaming_nvrtc_test PRIVATE
    BASE_HEADERS="${PROJECT_SOURCE_DIR}/base/include"
    SDK_HEADERS="${PROJECT_SOURCE_DIR}/sdk/include" CUDA_HEADERS="${cuda_headers}")
endif()
