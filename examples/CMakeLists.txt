# Each folder here is one example, and also builds alone against an install. Example plugins go to
# build/examples/, where nothing loads them unasked.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)  # nothing here is installed

file(GLOB projects CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(project IN LISTS projects)
  cmake_path(GET project PARENT_PATH name)
  add_subdirectory(${name})
endforeach()
