# What lets other projects find an installed aicf. No file holds an absolute path, so the tree can
# be moved. Each folder installs its own files.
include(CMakePackageConfigHelpers)

install(EXPORT aicf NAMESPACE aicf:: FILE aicfTargets.cmake DESTINATION lib/cmake/aicf)
write_basic_package_version_file(aicfConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/aicfConfig.cmake ${PROJECT_BINARY_DIR}/aicfConfigVersion.cmake
        DESTINATION lib/cmake/aicf)

configure_file(cmake/aicf.pc.in aicf.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/aicf.pc DESTINATION lib/pkgconfig)
