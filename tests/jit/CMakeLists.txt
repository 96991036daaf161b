if(NOT TARGET jit)
  return()
endif()

foreach(suite description compile fingerprint export launch)
  aicf_add_python_test(jit_${suite} ${suite}_test.py ${PROJECT_BINARY_DIR})
endforeach()
set_tests_properties(jit_launch PROPERTIES LABELS gpu)
