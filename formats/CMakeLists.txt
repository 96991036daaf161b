add_library(aicf_formats OBJECT
  attributes.cpp binding.cpp decomposition.cpp names.cpp op_facts.cpp npy.cpp npy_header.cpp output.cpp
  problem_spec.cpp tensor_spec.cpp tensor_syntax.cpp text.cpp toml_reader.cpp toml_screen.cpp workload.cpp)
target_include_directories(aicf_formats PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(aicf_formats PUBLIC aicf_platform PRIVATE aicf_fmt aicf_toml)
aicf_optimise_lightly(aicf_formats)
