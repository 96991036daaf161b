aicf_add_python_test(folder_rules check_folders_test.py ${PROJECT_BINARY_DIR}/link_edges.txt)
