add_library(aicf_loader OBJECT manifest.cpp)
target_link_libraries(aicf_loader
  PUBLIC aicf_formats
  PRIVATE aicf_boost_dll aicf_fmt aicf_toml aicf_xxhash Threads::Threads ${CMAKE_DL_LIBS})

configure_file(${PROJECT_SOURCE_DIR}/plugin_manifest.toml
               ${PROJECT_BINARY_DIR}/share/aicf/plugin_manifest.toml COPYONLY)
install(FILES ${PROJECT_SOURCE_DIR}/plugin_manifest.toml DESTINATION share/aicf)
