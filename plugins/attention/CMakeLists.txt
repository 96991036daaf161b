if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_attention LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(attention TUNED CUDA_ARCHITECTURES 90a
  SOURCES wgmma_prefill.cu mma_prefill.cu decode.cu obstacles.cpp plan.cpp plugin.cpp)

# These two also serve GPUs without wgmma. Later GPUs run them from PTX, with clusters and overlap.
set_source_files_properties(mma_prefill.cu decode.cu PROPERTIES COMPILE_OPTIONS
  "-gencode=arch=compute_80,code=sm_80;-gencode=arch=compute_90,code=compute_90")
