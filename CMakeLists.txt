cmake_minimum_required(VERSION 3.22)
project(aicf VERSION 0.1.0 DESCRIPTION "A GPU kernel backend whose kernels are plugins"
        LANGUAGES C CXX)

option(AICF_CUDA "Build the GPU plugins if a CUDA toolkit is found" ON)
option(AICF_BLAS "Build the blas plugin if OpenBLAS is found" ON)
option(AICF_TESTS "Build the tests" ON)
option(AICF_PYTHON_PACKAGE "Build the Python package, which needs nanobind" OFF)
option(AICF_UNITY "Compile the C++ files of a folder as one, which shortens a clean build" ON)
option(AICF_WERROR "Treat compiler warnings as errors" OFF)
set(AICF_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")
set(AICF_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "GPUs that portable kernels are built for")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

foreach(folder abi base sdk ops platform formats loader core harness cli plugins)
  add_subdirectory(${folder})
endforeach()
if(NOT SKBUILD)  # a wheel holds neither
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()
if(AICF_PYTHON_PACKAGE)
  add_subdirectory(python)
endif()
include(cmake/Install.cmake)

if(AICF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(AICF_UNITY)
  include(cmake/Unity.cmake)
endif()
include(cmake/LinkEdges.cmake)
