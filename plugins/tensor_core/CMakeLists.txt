if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_tensor_core LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(tensor_core TUNED CUDA_ARCHITECTURES 90a
  SOURCES cooperative.cu ping_pong.cu small.cu fp8_and_tf32.cu split.cu mma_sync.cu
          wave.cu wave_short_and_tall.cu add_groups.cu repack.cu
          kernels.cpp plugin.cpp problem.cpp tactic.cpp cost_model.cpp)

# These two also serve GPUs without wgmma. Later GPUs run them from PTX, and repack needs sm_90's PTX
# there, since it overlaps with the kernel before it.
set_source_files_properties(mma_sync.cu PROPERTIES COMPILE_OPTIONS
  "-gencode=arch=compute_80,code=sm_80;-gencode=arch=compute_80,code=compute_80")
set_source_files_properties(repack.cu PROPERTIES COMPILE_OPTIONS
  "-gencode=arch=compute_80,code=sm_80;-gencode=arch=compute_90,code=compute_90")
