if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_python_plugin LANGUAGES CXX)
  find_package(aicf REQUIRED)
  find_package(nlohmann_json REQUIRED)
  add_library(aicf_json ALIAS nlohmann_json::nlohmann_json)
  add_library(aicf_xxhash INTERFACE)
  target_compile_definitions(aicf_xxhash INTERFACE XXH_INLINE_ALL)
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

# It links neither Python nor CUDA.
aicf_add_plugin(python
  SOURCES connection.cpp cuda_steps.cpp ffi_step.cpp jit_variant.cpp op.cpp plugin.cpp script.cpp
          variant.cpp
  LIBRARIES aicf_json aicf_xxhash ${CMAKE_DL_LIBS})
if(COMMAND aicf_optimise_lightly)
  aicf_optimise_lightly(python)
endif()
