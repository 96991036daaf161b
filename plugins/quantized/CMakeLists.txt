if(NOT COMMAND aicf_add_plugin)  # built alone, against an installed aicf
  cmake_minimum_required(VERSION 3.22)
  project(aicf_quantized LANGUAGES CXX)
  find_package(aicf REQUIRED)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
    set(AICF_CUDA ON)
  endif()
endif()

aicf_add_plugin(quantized TUNED
  SOURCES experts_op.cpp experts_reference.cpp plugin.cpp quantize_op.cpp)
set_property(SOURCE experts_reference.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(AICF_CUDA)
  target_sources(quantized PRIVATE
    wgmma.cu mma.cu resident.cu streamed.cu decode_variants.cu experts.cu quantize.cu
    gemm_variants.cpp plan.cpp problem.cpp)
  target_compile_definitions(quantized PRIVATE AICF_QUANTIZED_GPU)
  # Only wgmma needs sm_90a. In the other files, one compile gives both the code and the PTX of sm_90.
  set_target_properties(quantized PROPERTIES CUDA_ARCHITECTURES OFF)
  set_source_files_properties(wgmma.cu PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
  set_source_files_properties(resident.cu streamed.cu PROPERTIES COMPILE_OPTIONS -arch=sm_90)
  # These also serve GPUs without wgmma. Later GPUs run them from PTX, with clusters and overlap.
  set_source_files_properties(mma.cu decode_variants.cu experts.cu quantize.cu PROPERTIES COMPILE_OPTIONS
    "-gencode=arch=compute_80,code=sm_80;-arch=sm_90")
endif()
