# The parser and the commands. The programs in bench/ use them too.
file(GLOB commands CONFIGURE_DEPENDS *.cpp)
list(FILTER commands EXCLUDE REGEX "/(main|check[^/]*)\\.cpp$")
add_library(aicf_commands STATIC ${commands})
target_link_libraries(aicf_commands PUBLIC aicf_harness aicf_fmt aicf_json PRIVATE aicf_cli11)
set_source_files_properties(parser.cpp PROPERTIES
  COMPILE_DEFINITIONS AICF_VERSION="${PROJECT_VERSION}")
if(NOT MSVC)  # nothing here is hot, and optimising CLI11 and JSON code takes three times as long
  target_compile_options(aicf_commands PUBLIC -O0)
endif()

file(GLOB check_sources CONFIGURE_DEPENDS check*.cpp)
add_executable(aicf_cli main.cpp ${check_sources})
set_target_properties(aicf_cli PROPERTIES OUTPUT_NAME aicf EXPORT_NAME cli)
target_link_libraries(aicf_cli PRIVATE aicf_commands)
install(TARGETS aicf_cli EXPORT aicf)
