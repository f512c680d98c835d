# cmake -DFILE=file -DFOLDER=folder -P RelativePaths.cmake
# Takes this machine's folders off the paths in a PTX file, which is embedded in the binary and named in its messages.
# The project's files become relative to FOLDER, and the toolkit's begin with cuda/include/.
file(READ "${FILE}" text)
string(FIND "${text}" "\t.file\t" first_path)
if(first_path GREATER -1)
  string(SUBSTRING "${text}" 0 ${first_path} code)
  string(SUBSTRING "${text}" ${first_path} -1 rest)
  string(REPLACE "\"${FOLDER}/host/" "\"host/" rest "${rest}")
  string(REGEX REPLACE "\"/[^\"\n]*/include/" "\"cuda/include/" rest "${rest}")
  string(REPLACE "\"${FOLDER}/" "\"" rest "${rest}")
  file(WRITE "${FILE}" "${code}${rest}")
endif()
