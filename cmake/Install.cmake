# What `cmake --install`, the tarball and the wheel hold. The binary needs none of the rest to run.
include(GNUInstallDirs)
set_target_properties(gpuhost PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS gpuhost)
install(FILES packaging/gpuhost.bash RENAME gpuhost DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install(FILES packaging/_gpuhost DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
install(FILES packaging/gpuhost.fish DESTINATION "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")
install(DIRECTORY lua scripts DESTINATION "${CMAKE_INSTALL_DATADIR}/gpuhost" FILES_MATCHING PATTERN "*.lua")
install(PROGRAMS scripts/gpu_check.sh DESTINATION "${CMAKE_INSTALL_DATADIR}/gpuhost/scripts")
file(GLOB gpu_check_sources CONFIGURE_DEPENDS tests/bench/*.lua tests/bench/torch_*.py)
install(FILES ${gpu_check_sources} DESTINATION "${CMAKE_INSTALL_DATADIR}/gpuhost/tests/bench")
install(FILES tests/reference/nanochat.py DESTINATION "${CMAKE_INSTALL_DATADIR}/gpuhost/tests/reference")
foreach(source IN LISTS cuda_kernel_sources) # For Nsight Compute's source page.
  cmake_path(GET source PARENT_PATH source_folder)
  install(FILES "${source}" DESTINATION "${CMAKE_INSTALL_DATADIR}/gpuhost/${source_folder}")
endforeach()
install(DIRECTORY docs DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(FILES README.md CHANGELOG.md DESTINATION "${CMAKE_INSTALL_DOCDIR}")

# The binary prints its own man page. Nothing is written into the build folder, which `sudo` would make root's.
install(CODE "
  set(gpuhost [[$<TARGET_FILE:gpuhost>]])
  set(generator [[${PROJECT_SOURCE_DIR}/packaging/man_page.lua]])
  set(page [[${CMAKE_INSTALL_MANDIR}/man1/gpuhost.1]])")
install(CODE [[
  cmake_path(ABSOLUTE_PATH page BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  execute_process(COMMAND "${gpuhost}" run "${generator}" OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  message(STATUS "Installing: $ENV{DESTDIR}${page}")
  file(WRITE "$ENV{DESTDIR}${page}" "${text}")
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${page}")
]])
