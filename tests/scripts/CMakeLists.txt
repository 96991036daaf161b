aicf_add_python_test(folder_rules check_folders_test.py ${PROJECT_BINARY_DIR}/link_edges.txt)

# Under a root that holds no headers, one attempt names every package.
add_test(NAME missing_packages COMMAND ${CMAKE_COMMAND} -G ${CMAKE_GENERATOR}
  -S ${PROJECT_SOURCE_DIR} -B ${CMAKE_CURRENT_BINARY_DIR}/bare -DAICF_CUDA=OFF -DAICF_TESTS=OFF
  -DCMAKE_FIND_ROOT_PATH=${CMAKE_CURRENT_BINARY_DIR}/bare -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY)
set_tests_properties(missing_packages PROPERTIES PASS_REGULAR_EXPRESSION
  "apt install libboost-dev libcli11-dev libfmt-dev nlohmann-json3-dev libtomlplusplus-dev libxxhash-dev")
