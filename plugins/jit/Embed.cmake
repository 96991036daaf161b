# Writes embedded.cpp, which holds each of HEADERS under the name by which a kernel includes it.
set(code "#include \"sources.hpp\"\n\nstd::string_view aicf::jit::embedded_header(std::string_view name) {\n")
foreach(header IN LISTS HEADERS)
  string(REGEX REPLACE "^.*/(include|device)/" "" name "${header}")
  file(READ "${header}" content)
  string(APPEND code "  if (name == \"${name}\") return R\"embedded(${content})embedded\";\n")
endforeach()
file(WRITE embedded.cpp "${code}  return {};\n}\n")
