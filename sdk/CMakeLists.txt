add_library(aicf_sdk INTERFACE)
add_library(aicf::sdk ALIAS aicf_sdk)
set_target_properties(aicf_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(aicf_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(aicf_sdk INTERFACE aicf::abi)

include(cmake/AicfAddPlugin.cmake)

install(TARGETS aicf_sdk EXPORT aicf)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY cmake/ DESTINATION lib/cmake/aicf)
