if(NOT COMMAND aicf_add_plugin)  # built alone, against an installed aicf
  cmake_minimum_required(VERSION 3.22)
  project(aicf_decode LANGUAGES CXX)
  find_package(aicf REQUIRED)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
    set(AICF_CUDA ON)
  endif()
endif()

aicf_add_plugin(decode TUNED SOURCES
  plugin.cpp norm_op.cpp store_qkv_op.cpp fused_ops.cpp route_op.cpp next_token_op.cpp
  next_token_reference.cpp advance_op.cpp)
set_property(SOURCE next_token_reference.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(AICF_CUDA)
  target_sources(decode PRIVATE layer.cu next_token.cu)
  target_compile_definitions(decode PRIVATE AICF_DECODE_GPU)
endif()
