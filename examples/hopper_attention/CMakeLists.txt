if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(hopper_attention LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(hopper_attention SOURCES hopper_attention.cu CUDA_ARCHITECTURES 90a TUNED)
