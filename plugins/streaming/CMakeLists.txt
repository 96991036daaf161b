if(NOT COMMAND aicf_add_plugin)  # built alone, against an installed aicf
  cmake_minimum_required(VERSION 3.22)
  project(aicf_streaming LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(streaming TUNED
  SOURCES plugin.cpp activations.cu arithmetic.cu cast.cu normalize.cu reduce.cu)
