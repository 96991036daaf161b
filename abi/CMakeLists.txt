add_library(aicf_abi INTERFACE)
add_library(aicf::abi ALIAS aicf_abi)
set_target_properties(aicf_abi PROPERTIES EXPORT_NAME abi)
target_include_directories(aicf_abi INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

install(TARGETS aicf_abi EXPORT aicf)
install(DIRECTORY include/ DESTINATION include)
