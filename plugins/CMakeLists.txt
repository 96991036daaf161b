# Each folder here is one plugin, and also builds alone against the installed SDK. A folder whose
# needs are missing defines no target.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${AICF_PLUGIN_SUBDIR})
set(CMAKE_INSTALL_RPATH "")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

add_custom_target(aicf_plugins)
file(GLOB projects CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(project IN LISTS projects)
  cmake_path(GET project PARENT_PATH name)
  add_subdirectory(${name})
  if(TARGET ${name})
    add_dependencies(aicf_plugins ${name})
    install(TARGETS ${name} LIBRARY DESTINATION ${AICF_PLUGIN_SUBDIR})
  else()
    message(STATUS "aicf: the ${name} plugin is left out")
  endif()
endforeach()
