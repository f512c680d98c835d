# cmake -DFILE=file -P Compress.cmake
# Writes FILE.gz.
file(ARCHIVE_CREATE OUTPUT "${FILE}.gz" PATHS "${FILE}" FORMAT raw COMPRESSION GZip)
