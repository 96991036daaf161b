# Most of the time that a C++ file takes goes to the standard library's headers and templates. So the
# files that share a target, a folder (or a UNITY_GROUP) and their options are compiled as one. Names
# that are local to a file must therefore differ within its folder. scripts/tidy.py still compiles
# each file alone. The call path, the longest references, the checker's inner loops and all kernels
# are left as they are, since hot code can run more slowly in a large unit: the cpu plugin's attention
# does by a quarter.
#
# CMake's own UNITY_BUILD leaves out files that have options, and links its units first, so that
# their lightly optimised copies of inline functions would serve the call path too.

set(unified_targets
  aicf aicf_commands aicf_formats aicf_harness aicf_loader aicf_ops aicf_platform aicf_python
  attention cublas decode jit python quantized tensor_core)

function(aicf_unify target)
  get_target_property(home ${target} SOURCE_DIR)
  get_target_property(output ${target} BINARY_DIR)
  get_target_property(sources ${target} SOURCES)
  set(alone "")
  set(units "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home} NORMALIZE OUTPUT_VARIABLE file)
    foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS GENERATED SKIP_UNITY_BUILD_INCLUSION
                     UNITY_GROUP)
      get_property(${property} SOURCE ${file} TARGET_DIRECTORY ${target} PROPERTY ${property})
    endforeach()
    # <windows.h> has macros with everyday names.
    if(NOT source MATCHES "\\.cpp$" OR source MATCHES "windows[^/]*$" OR COMPILE_DEFINITIONS
       OR GENERATED OR SKIP_UNITY_BUILD_INCLUSION)
      list(APPEND alone ${source})
      continue()
    endif()
    if(NOT UNITY_GROUP)
      cmake_path(GET file PARENT_PATH folder)
      cmake_path(GET folder FILENAME UNITY_GROUP)
    endif()
    string(MD5 hash "${COMPILE_OPTIONS}")
    string(SUBSTRING ${hash} 0 4 hash)
    set(unit ${target}_${UNITY_GROUP}_${hash})
    list(APPEND units ${unit})
    list(APPEND files_of_${unit} ${file})
    set(options_of_${unit} "${COMPILE_OPTIONS}")
  endforeach()

  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    if(NOT files_of_${unit} MATCHES ";")
      list(APPEND alone ${files_of_${unit}})
      continue()
    endif()
    set(text "")
    foreach(file IN LISTS files_of_${unit})
      file(RELATIVE_PATH file ${output}/unity ${file})
      string(APPEND text "#include \"${file}\"\n")
    endforeach()
    set(file ${output}/unity/${unit}.cpp)
    file(CONFIGURE OUTPUT ${file} CONTENT "${text}" @ONLY)
    set_property(SOURCE ${file} TARGET_DIRECTORY ${target}
                 PROPERTY COMPILE_OPTIONS "${options_of_${unit}}")
    list(APPEND alone ${file})
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${alone})
endfunction()

function(aicf_unify_folder folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    if(target IN_LIST unified_targets OR target MATCHES "_test(_values)?$")
      aicf_unify(${target})
    endif()
  endforeach()
  get_property(folders DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(below IN LISTS folders)
    aicf_unify_folder(${below})
  endforeach()
endfunction()

aicf_unify_folder(${PROJECT_SOURCE_DIR})
