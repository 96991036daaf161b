# What a kernel's author does, against a fresh install and outside the checkout.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME author_install
         COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(NAME author_uninstall COMMAND ${CMAKE_COMMAND} -E rm -rf ${prefix})
set_tests_properties(author_install PROPERTIES FIXTURES_SETUP author_prefix)
set_tests_properties(author_uninstall PROPERTIES FIXTURES_CLEANUP author_prefix)

foreach(suite guide new templates watch)
  aicf_add_python_test(author_${suite} ${suite}_test.py ${prefix})
  set_tests_properties(author_${suite} PROPERTIES FIXTURES_REQUIRED author_prefix)
  if(AICF_CUDA)
    set_property(TEST author_${suite} APPEND PROPERTY ENVIRONMENT CUDACXX=${CMAKE_CUDA_COMPILER})
  endif()
endforeach()
