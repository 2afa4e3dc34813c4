# What other programs link against: libskiff's soname, the pkg-config files and the CMake package.
include(CMakePackageConfigHelpers)

# The soname is libskiff.so.0, but -lskiff and dlopen also need the name libskiff.so. A wheel cannot
# hold a symbolic link, and with a copy one process could load the library twice. So libskiff.so is
# the only copy, and libskiff.so.0 is an empty library that depends on it.
set_target_properties(skiff PROPERTIES NO_SONAME ON)
target_link_options(skiff PRIVATE LINKER:-soname,libskiff.so.0)

set(empty_source "${CMAKE_BINARY_DIR}/packages/empty.c")
file(CONFIGURE OUTPUT "${empty_source}" CONTENT "typedef int empty;")
# The linker records a dependency by its soname, so this stands in for libskiff.so at link time.
add_library(skiff_unversioned SHARED "${empty_source}")
set_target_properties(skiff_unversioned PROPERTIES OUTPUT_NAME skiff
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/packages")
add_library(skiff_versioned MODULE "${empty_source}")
set_target_properties(skiff_versioned PROPERTIES OUTPUT_NAME skiff SUFFIX .so.0
                      INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/packages")
target_link_libraries(skiff_versioned PRIVATE skiff_unversioned)
# Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH, which may hold another version.
target_link_options(skiff_versioned PRIVATE LINKER:--no-as-needed LINKER:--disable-new-dtags)
install(TARGETS skiff_versioned LIBRARY DESTINATION skiff/lib)

# The package files use relative paths, because a wheel does not know where it will be installed.
function(skiff_pkg_config library description)
  set(file "${CMAKE_BINARY_DIR}/packages/${library}.pc")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in" "${file}" @ONLY)
  install(FILES "${file}" DESTINATION skiff/lib/pkgconfig)
endfunction()

skiff_pkg_config(skiff "Remote memory access with fused computation")
skiff_pkg_config(scif "The SCIF user-space interface, carried by Skiff")

write_basic_package_version_file("${CMAKE_BINARY_DIR}/packages/SkiffConfigVersion.cmake"
                                 COMPATIBILITY SameMinorVersion)
install(FILES "${CMAKE_CURRENT_LIST_DIR}/SkiffConfig.cmake"
              "${CMAKE_BINARY_DIR}/packages/SkiffConfigVersion.cmake"
        DESTINATION skiff/lib/cmake/Skiff)
