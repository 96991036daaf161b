# find_package(aicf) gives:
#
#   aicf::aicf          libaicf, with <aicf/aicf.h> and <aicf/aicf.hpp>
#   aicf::harness       tuning as a call
#   aicf::sdk           the headers for writing a plugin; aicf::abi has the C ones alone
#   aicf::cli           the `aicf` command, as for add_test(... COMMAND aicf::cli check ...)
#   aicf_add_plugin()   builds a plugin
include(${CMAKE_CURRENT_LIST_DIR}/aicfTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AicfAddPlugin.cmake)
