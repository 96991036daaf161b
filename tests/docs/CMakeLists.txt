aicf_add_python_test(docs_links links_test.py)
