add_library(aicf_sdk INTERFACE)
add_library(aicf::sdk ALIAS aicf_sdk)
set_target_properties(aicf_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(aicf_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(aicf_sdk INTERFACE aicf::base)

include(cmake/AicfAddPlugin.cmake)

install(TARGETS aicf_sdk EXPORT aicf)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY cmake/ DESTINATION lib/cmake/aicf)
install(DIRECTORY templates DESTINATION share/aicf PATTERN README.md EXCLUDE)

# The build tree has them too, so that `aicf new` and its projects work without an install.
function(aicf_mirror pattern source destination)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/${source}
       ${source}/${pattern})
  foreach(file IN LISTS files)
    configure_file(${source}/${file} ${PROJECT_BINARY_DIR}/${destination}/${file} COPYONLY)
  endforeach()
endfunction()
file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/share/aicf/templates)
aicf_mirror(*.in templates share/aicf/templates)
file(GLOB starters CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/*/starters/*.in)
install(FILES ${starters} DESTINATION share/aicf/templates/starters)
foreach(file IN LISTS starters)
  cmake_path(GET file FILENAME name)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/aicf/templates/starters/${name} COPYONLY)
endforeach()
aicf_mirror(* cmake lib/cmake/aicf)
