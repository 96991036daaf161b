add_library(aicf_loader OBJECT
  change_watch.cpp copy.cpp descriptors.cpp discovery.cpp file_state.cpp host_state.cpp library.cpp
  library_file.cpp loader.cpp locations.cpp manifest.cpp manifest_reader.cpp
  nvidia_libraries.cpp plugin.cpp private_dependencies.cpp source_file.cpp unknown_names.cpp)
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

# A build for other machines sets this to nothing.
if(AICF_CUDA)
  set(AICF_CUDA_LIBRARY_DIRS "${CUDAToolkit_LIBRARY_DIR}" CACHE STRING
      "Folders, with colons between, in which to look for cuBLAS, NVRTC and cuDNN at run time")
endif()
set(library_dirs ${AICF_CUDA_LIBRARY_DIRS})
if(library_dirs)
  string(APPEND library_dirs ":$<TARGET_PROPERTY:aicf_loader,AICF_CUDNN_DIRS>")  # see plugins/cudnn
endif()
set_property(SOURCE nvidia_libraries.cpp PROPERTY COMPILE_DEFINITIONS
  AICF_BUNDLED_CUDA_MAJOR=$<IF:$<BOOL:${AICF_CUDA}>,${CUDAToolkit_VERSION_MAJOR},0>
  AICF_CUDA_LIBRARY_DIRS="${library_dirs}")

configure_file(${PROJECT_SOURCE_DIR}/plugin_manifest.toml
               ${PROJECT_BINARY_DIR}/share/aicf/plugin_manifest.toml COPYONLY)
install(FILES ${PROJECT_SOURCE_DIR}/plugin_manifest.toml DESTINATION share/aicf)
