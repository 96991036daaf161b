if(NOT COMMAND aicf_add_plugin)  # built alone, against an installed aicf
  cmake_minimum_required(VERSION 3.22)
  project(aicf_rotary LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
  set(AICF_CUDA ON)
endif()

aicf_add_plugin(rotary TUNED SOURCES plugin.cpp)
if(AICF_CUDA)
  target_sources(rotary PRIVATE gpu.cu)
  target_compile_definitions(rotary PRIVATE AICF_ROTARY_GPU)
endif()
