add_library(aicf_loader OBJECT
  change_watch.cpp copy.cpp descriptors.cpp discovery.cpp file_state.cpp host_state.cpp library.cpp
  library_file.cpp loader.cpp locations.cpp manifest.cpp manifest_reader.cpp plugin.cpp
  private_dependencies.cpp source_file.cpp unknown_names.cpp)
if(WIN32)
  target_sources(aicf_loader PRIVATE held_file_windows.cpp pe_windows.cpp)
else()
  target_sources(aicf_loader PRIVATE elf_copy_linux.cpp elf_linux.cpp held_file_linux.cpp
    host_state_linux.cpp linker_linux.cpp)
endif()
target_link_libraries(aicf_loader
  PUBLIC aicf_formats
  PRIVATE aicf_ops aicf_boost_dll aicf_fmt aicf_xxhash Threads::Threads ${CMAKE_DL_LIBS})
aicf_optimise_lightly(aicf_loader)

configure_file(${PROJECT_SOURCE_DIR}/plugin_manifest.toml
               ${PROJECT_BINARY_DIR}/share/aicf/plugin_manifest.toml COPYONLY)
install(FILES ${PROJECT_SOURCE_DIR}/plugin_manifest.toml DESTINATION share/aicf)
