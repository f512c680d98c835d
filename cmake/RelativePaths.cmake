# cmake -DFILE=file -DFOLDER=folder -P RelativePaths.cmake
# Takes the folder off the paths in a file, which is embedded in the binary and named in its messages.
file(READ "${FILE}" text)
string(REPLACE "\"${FOLDER}/" "\"" text "${text}")
file(WRITE "${FILE}" "${text}")
