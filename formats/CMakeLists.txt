add_library(aicf_formats OBJECT
  attributes.cpp binding.cpp decomposition.cpp json_reader.cpp model_config.cpp model_workload.cpp
  names.cpp npy.cpp npy_header.cpp op_facts.cpp op_names.cpp output.cpp problem_spec.cpp
  safetensors.cpp tensor_file.cpp tensor_spec.cpp tensor_syntax.cpp text.cpp toml_reader.cpp
  toml_screen.cpp workload.cpp)
target_include_directories(aicf_formats PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(aicf_formats PUBLIC aicf_platform PRIVATE aicf_fmt aicf_json aicf_toml)
aicf_optimise_lightly(aicf_formats)
