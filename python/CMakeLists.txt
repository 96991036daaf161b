# The package's extension. In a wheel the whole install lies inside the package. The build tree gets
# the same layout through links, so that PYTHONPATH=build/python imports it.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/aicf)
# The stable ABI takes effect only in a wheel that is tagged for it, as scripts/wheel.sh's is.
nanobind_add_module(aicf_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN aicf
  module.cpp native/arguments.cpp native/call.cpp native/class_version.cpp native/framework.cpp
  native/interpreter.cpp native/op.cpp native/output_memo.cpp native/packing.cpp native/request.cpp
  native/runtime.cpp native/shape_formulas.cpp tools/recording.cpp tools/tools.cpp)
set_target_properties(aicf_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")
target_link_libraries(aicf_python PRIVATE aicf_harness aicf_fmt)
add_dependencies(aicf_python aicf_cli)
if(NOT MSVC)
  target_compile_options(aicf_python PRIVATE $<$<CONFIG:Release>:-O2>)
  set_property(SOURCE module.cpp tools/recording.cpp tools/tools.cpp
    PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
  get_target_property(nanobind aicf_python LINK_LIBRARIES)
  list(FILTER nanobind INCLUDE REGEX "^nanobind-static")
  target_compile_options(${nanobind} PRIVATE -w $<$<CONFIG:Release>:-O1>)
endif()

file(GLOB entries CONFIGURE_DEPENDS aicf/*.py aicf/*.pyi aicf/py.typed aicf/*/__init__.py)
list(TRANSFORM entries REPLACE "(/python/aicf/[^/]+)/__init__.py$" "\\1")
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries
        ITEMS ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib ${PROJECT_BINARY_DIR}/share)
  cmake_path(GET entry FILENAME name)
  cmake_path(RELATIVE_PATH entry BASE_DIRECTORY ${package})
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

# torch.compile finds its backends in the metadata of packages.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/aicf.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA
  CONTENT "Metadata-Version: 2.1\nName: aicf\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
  CONTENT "[torch_dynamo_backends]\naicf = aicf.torch._compiled.backend:compile_graph\n")

install(TARGETS aicf_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
