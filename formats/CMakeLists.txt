add_library(aicf_formats OBJECT names.cpp)
target_include_directories(aicf_formats PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(aicf_formats PUBLIC aicf::sdk PRIVATE aicf_fmt aicf_toml)
