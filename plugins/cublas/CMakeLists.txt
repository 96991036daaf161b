if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_cublas LANGUAGES CXX)
  find_package(aicf REQUIRED)
  find_package(CUDAToolkit REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(cublas
  SOURCES plugin.cpp problem.cpp handles.cpp classic.cpp heuristic.cpp
  LIBRARIES CUDA::cublas CUDA::cublasLt CUDA::cudart_static)
