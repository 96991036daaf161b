# cmake -P CompileTuned.cmake -- COMMAND...
# Runs a CUDA compile, and fails it if ptxas reports a loss of speed. ptxas gives serialised wgmma
# as mere information, which no flag turns into an error.
set(command "")
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE 4 ${last})
  list(APPEND command "${CMAKE_ARGV${index}}")
endforeach()

execute_process(COMMAND ${command} RESULT_VARIABLE status OUTPUT_VARIABLE text ERROR_VARIABLE text)
if(text)
  message(NOTICE "${text}")
endif()
if(NOT status EQUAL 0)
  message(FATAL_ERROR "The CUDA compiler failed")
endif()
if(text MATCHES "Potential Performance Loss|Registers are spilled|setmaxnreg' ignored")
  list(FIND command -o flag)
  math(EXPR flag "${flag} + 1")
  list(GET command ${flag} object)
  file(REMOVE "${object}")
  message(FATAL_ERROR "A tuned kernel spills registers, or its wgmma instructions were serialised")
endif()
