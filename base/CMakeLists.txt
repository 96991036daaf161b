add_library(aicf_base INTERFACE)
add_library(aicf::base ALIAS aicf_base)
set_target_properties(aicf_base PROPERTIES EXPORT_NAME base)
target_include_directories(aicf_base INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(aicf_base INTERFACE aicf::abi)

install(TARGETS aicf_base EXPORT aicf)
install(DIRECTORY include/ DESTINATION include)
