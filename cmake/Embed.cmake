# cmake -DMANIFEST=file -DOUTPUT=file.c -P Embed.cmake
# Writes the table of host/base/embedded.h. Each line of the manifest is "embedded path|file".
file(STRINGS "${MANIFEST}" entries ENCODING UTF-8)
set(arrays "")
set(rows "")
set(count 0)
foreach(entry IN LISTS entries)
  string(REGEX MATCH "^([^|]*)\\|(.*)$" matched "${entry}")
  set(path "${CMAKE_MATCH_1}")
  file(READ "${CMAKE_MATCH_2}" hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND arrays "static const char file${count}[] = \"${escaped}\";\n")
  string(APPEND rows "    {\"${path}\", file${count}, sizeof file${count} - 1},\n")
  math(EXPR count "${count} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"base/embedded.h\"\n${arrays}"
  "const gh_embedded_file gh_embedded_files[] = {\n${rows}};\n"
  "const int32_t gh_embedded_file_count = ${count};\n")
