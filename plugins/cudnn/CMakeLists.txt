if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_cudnn LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
  find_package(CUDAToolkit REQUIRED)
elseif(NOT AICF_CUDA)
  return()
endif()

# The scripts install the frontend in .cudnn-frontend, and pip may have put either beside Python.
file(GLOB site_packages ${CMAKE_SOURCE_DIR}/.cudnn-frontend/lib/python*/site-packages)
list(APPEND site_packages ${Python_SITELIB})
find_path(AICF_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${site_packages}
          PATH_SUFFIXES nvidia/cudnn/include)
find_path(AICF_CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend_version.h HINTS ${site_packages}
          PATH_SUFFIXES include)
# library.cpp has just the functions that this release of the frontend calls.
set(version_header ${AICF_CUDNN_FRONTEND_INCLUDE_DIR}/cudnn_frontend_version.h)
if(EXISTS ${version_header})
  file(STRINGS ${version_header} is_known_frontend REGEX "MINOR_VERSION 18$")
endif()
if(NOT AICF_CUDNN_INCLUDE_DIR OR NOT is_known_frontend OR WIN32)
  message(STATUS "aicf: the cudnn plugin needs Linux, and the headers of cuDNN 9 and cudnn-frontend 1.18")
  unset(AICF_CUDNN_FRONTEND_INCLUDE_DIR CACHE)  # so that the next run looks again
  return()
endif()

aicf_add_plugin(cudnn
  SOURCES plugin.cpp problem.cpp library.cpp handles.cpp graph.cpp kernels.cu
  LIBRARIES CUDA::cudart_static ${CMAKE_DL_LIBS})
target_include_directories(cudnn SYSTEM PRIVATE ${AICF_CUDNN_INCLUDE_DIR}
                           ${AICF_CUDNN_FRONTEND_INCLUDE_DIR})
target_compile_definitions(cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB NV_CUDNN_FRONTEND_DISABLE_LOGGING)
if(TARGET aicf_loader)  # cuDNN need not lie in the toolkit
  cmake_path(GET AICF_CUDNN_INCLUDE_DIR PARENT_PATH root)
  set_property(TARGET aicf_loader PROPERTY AICF_CUDNN_DIRS ${root}/lib:${root}/lib64)
endif()
# The frontend is slow to compile even unoptimised, and leaves the work to cuDNN. It also has
# functions for convolutions, whose symbols library.cpp lacks, so the linker must drop those.
set_property(SOURCE graph.cpp PROPERTY COMPILE_OPTIONS -O0 -ffunction-sections -fdata-sections)
target_link_options(cudnn PRIVATE LINKER:--gc-sections LINKER:--no-undefined)
