if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_naive LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

# One source file, since each costs seconds of the CUDA compiler's time.
aicf_add_plugin(naive SOURCES plugin.cu)
