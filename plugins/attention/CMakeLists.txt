if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_attention LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(attention TUNED
  SOURCES wgmma_prefill.cu mma_prefill.cu decode.cu obstacles.cpp plan.cpp plugin.cpp)

# Only wgmma needs sm_90a. In the other files, one compile gives both the code and the PTX of sm_90.
set_target_properties(attention PROPERTIES CUDA_ARCHITECTURES OFF)
set_source_files_properties(wgmma_prefill.cu PROPERTIES COMPILE_OPTIONS
  -gencode=arch=compute_90a,code=sm_90a)
# These two also serve GPUs without wgmma. Later GPUs run them from PTX, with clusters and overlap.
set_source_files_properties(mma_prefill.cu decode.cu PROPERTIES COMPILE_OPTIONS
  "-gencode=arch=compute_80,code=sm_80;-arch=sm_90")
