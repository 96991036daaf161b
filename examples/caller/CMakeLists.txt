if(NOT TARGET aicf::aicf)
  cmake_minimum_required(VERSION 3.22)
  project(caller LANGUAGES CXX)
  find_package(aicf REQUIRED)
  find_package(CUDAToolkit QUIET)
endif()

add_executable(linear_cpu linear_cpu.cpp)
target_link_libraries(linear_cpu PRIVATE aicf::aicf)

if(TARGET CUDA::cudart_static)
  add_executable(linear_gpu linear_gpu.cpp)
  target_link_libraries(linear_gpu PRIVATE aicf::aicf CUDA::cudart_static)
endif()
