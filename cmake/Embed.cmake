# cmake -DMANIFEST=file -DOUTPUT=file.c -P Embed.cmake
# Writes the table of host/base/embedded.h. Each line of the manifest is "embedded path|file".
include("${CMAKE_CURRENT_LIST_DIR}/IncludeBytes.cmake")
file(STRINGS "${MANIFEST}" entries ENCODING UTF-8)
set(arrays "")
set(rows "")
set(count 0)
foreach(entry IN LISTS entries)
  string(REGEX MATCH "^([^|]*)\\|(.*)$" matched "${entry}")
  file(SIZE "${CMAKE_MATCH_2}" size_bytes)
  string(APPEND rows "    {\"${CMAKE_MATCH_1}\", gh_file_${count}, ${size_bytes}},\n")
  gpuhost_include_bytes(arrays gh_file_${count} "${CMAKE_MATCH_2}")
  math(EXPR count "${count} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"base/embedded.h\"\n${arrays}"
  "const gh_embedded_file gh_embedded_files[] = {\n${rows}};\n"
  "const int32_t gh_embedded_file_count = ${count};\n")
