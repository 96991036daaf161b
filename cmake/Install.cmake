# What lets other projects find an installed aicf. No file holds an absolute path, so the tree can
# be moved. Each folder installs its own files.
include(CMakePackageConfigHelpers)

install(EXPORT aicf NAMESPACE aicf:: FILE aicfTargets.cmake DESTINATION lib/cmake/aicf)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/aicf)
write_basic_package_version_file(${package}/aicfConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/aicfConfig.cmake ${package}/aicfConfigVersion.cmake DESTINATION lib/cmake/aicf)

# The build tree can be found in the same way, for as long as it and the checkout stay in place.
export(EXPORT aicf NAMESPACE aicf:: FILE ${package}/aicfTargets.cmake)
configure_file(cmake/aicfConfig.cmake ${package}/aicfConfig.cmake COPYONLY)

configure_file(cmake/aicf.pc.in aicf.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/aicf.pc DESTINATION lib/pkgconfig)
