if(NOT COMMAND aicf_add_plugin)  # built alone, against an installed aicf
  cmake_minimum_required(VERSION 3.22)
  project(aicf_smem_tiled LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(smem_tiled TUNED SOURCES plugin.cpp large.cu small.cu strided.cu)
