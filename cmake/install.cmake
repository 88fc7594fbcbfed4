# The install rules. `cmake --install` puts the C library in place. pip installs only the component
# named wheel, which has the same files below the Python package, less the shared library.
include(CMakePackageConfigHelpers)

# The configuration files find the prefix from where they are, so an install can be moved.
file(RELATIVE_PATH prefix_from_library_dir /prefix/${library_dir} /prefix)
string(REGEX REPLACE "/$" "" prefix_from_library_dir ${prefix_from_library_dir})
configure_file(cmake/kernlinkConfig.cmake.in kernlinkConfig.cmake @ONLY)
configure_file(cmake/kernlink.pc.in kernlink.pc @ONLY)
write_basic_package_version_file(kernlinkConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

# Installs what users' own builds need, below `home`. Further arguments go to each install().
function(install_development_files home)
  install(TARGETS kernlink_gemm kernlink_cpu ARCHIVE DESTINATION ${home}${library_dir} ${ARGN})
  install(FILES include/kernlink.h include/kernlink.hpp DESTINATION ${home}include ${ARGN})
  install(DIRECTORY src/extension/include/kernlink DESTINATION ${home}${extension_dir} ${ARGN})
  install(DIRECTORY ${PROJECT_BINARY_DIR}/${extension_dir}/ DESTINATION ${home}${extension_dir} ${ARGN}
          REGEX "/extension/kernlink$" EXCLUDE)  # that is a link to the source
  install(FILES ${PROJECT_BINARY_DIR}/kernlinkConfig.cmake ${PROJECT_BINARY_DIR}/kernlinkConfigVersion.cmake
          cmake/kernlinkBuild.cmake DESTINATION ${home}${library_dir}/cmake/kernlink ${ARGN})
endfunction()

install(TARGETS kernlink LIBRARY DESTINATION ${library_dir})
install(TARGETS kernlink_cli)
install(FILES ${PROJECT_BINARY_DIR}/kernlink.pc DESTINATION ${library_dir}/pkgconfig)
install_development_files("")

if(SKBUILD)
  set(wheel_only COMPONENT wheel EXCLUDE_FROM_ALL)
  install(TARGETS _core DESTINATION kernlink ${wheel_only})
  install(TARGETS kernlink_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} ${wheel_only})
  install_development_files(kernlink/ ${wheel_only})
endif()
