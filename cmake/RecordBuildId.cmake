# cmake -DLIBRARY=FILE -DRECORD=FILE -P RecordBuildId.cmake
# Writes down, in hex, the id that the linker gave a library. Stripping the library keeps its id.
if(LIBRARY MATCHES "\\.dll$")
  file(READ "${LIBRARY}" bytes HEX)
  string(HEX "RSDS" header)  # of a CodeView record
  set(digits 32)
else()
  file(READ "${LIBRARY}" bytes HEX LIMIT 4096)
  set(header 040000001400000003000000474e5500)  # of a note NT_GNU_BUILD_ID with 20 bytes
  set(digits 40)
endif()

string(FIND "${bytes}" ${header} start)
if(start EQUAL -1)
  message(FATAL_ERROR "The linker gave ${LIBRARY} no build id")
endif()
string(LENGTH ${header} length)
math(EXPR start "${start} + ${length}")
string(SUBSTRING "${bytes}" ${start} ${digits} id)
file(WRITE "${RECORD}" ${id})
