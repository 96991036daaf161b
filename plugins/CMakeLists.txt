# Each folder here is one plugin, and also builds alone against the installed SDK. A folder whose
# needs are missing defines no target.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${AICF_PLUGIN_SUBDIR})
set(CMAKE_INSTALL_RPATH "")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# aicf_add_plugin() calls this. By the record, the loader tells a plugin that came with aicf from
# another build that has taken its place.
set(AICF_BUNDLING ON)
function(aicf_record_build_id name)
  if(MSVC)
    target_link_options(${name} PRIVATE /DEBUG /OPT:REF)
  else()
    target_link_options(${name} PRIVATE LINKER:--build-id=sha1)
  endif()
  set(record ${PROJECT_BINARY_DIR}/lib/aicf/build-ids/${name})
  add_custom_command(TARGET ${name} POST_BUILD BYPRODUCTS ${record} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:${name}> -DRECORD=${record}
            -P ${PROJECT_SOURCE_DIR}/cmake/RecordBuildId.cmake)
endfunction()

add_custom_target(aicf_plugins)
file(GLOB projects CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(project IN LISTS projects)
  cmake_path(GET project PARENT_PATH name)
  add_subdirectory(${name})
  if(TARGET ${name})
    add_dependencies(aicf_plugins ${name})
    install(TARGETS ${name} LIBRARY DESTINATION ${AICF_PLUGIN_SUBDIR})
    install(FILES ${PROJECT_BINARY_DIR}/lib/aicf/build-ids/${name} DESTINATION lib/aicf/build-ids)
  else()
    message(STATUS "aicf: the ${name} plugin is left out")
  endif()
endforeach()
