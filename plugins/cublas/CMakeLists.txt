if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_cublas LANGUAGES CXX)
  find_package(aicf REQUIRED)
  find_package(CUDAToolkit REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

aicf_add_plugin(cublas
  SOURCES plugin.cpp problem.cpp handles.cpp classic.cpp heuristic.cpp library.cpp
  LIBRARIES CUDA::cudart_static ${CMAKE_DL_LIBS})
# cuBLAS's headers need not lie with the runtime's.
target_include_directories(cublas SYSTEM PRIVATE
                           $<TARGET_PROPERTY:CUDA::cublas,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_options(cublas PRIVATE LINKER:--no-undefined)  # library.cpp must have all that is called
