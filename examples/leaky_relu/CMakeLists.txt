if(NOT COMMAND aicf_add_plugin)  # built alone, against an installed aicf
  cmake_minimum_required(VERSION 3.22)
  project(leaky_relu LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(leaky_relu SOURCES leaky_relu.cu)
