if(WIN32)
  return()
endif()

# It has the driver's name, so a program that links it finds no other.
add_library(mock_cuda SHARED mock_cuda.cpp)
set_target_properties(mock_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(mock_cuda PRIVATE -O0)

aicf_add_test(guest SOURCES guest_test.cpp LIBRARIES core_rig mock_cuda)
if(AICF_CUDA)
  aicf_add_python_test(old_driver old_driver_test.py ${PROJECT_BINARY_DIR})
  add_library(mock_nvidia SHARED mock_nvidia.c)
  set_target_properties(mock_nvidia PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  aicf_add_python_test(nvidia_libraries nvidia_libraries_test.py ${PROJECT_BINARY_DIR}
                       ${CUDAToolkit_VERSION_MAJOR})
endif()
