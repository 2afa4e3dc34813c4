# Otherwise a target's translation waits until the libraries that it uses have been linked.
set(CMAKE_ADD_CUSTOM_COMMAND_DEPENDS_EXPLICIT_ONLY ON)

# Translates SOURCES into the MODULES of the same positions, in one step of the build. Appends the C
# files and the step's stamp, all of which a target must list, to the list named by `out`.
function(skiff_translate out name)
  cmake_parse_arguments(PARSE_ARGV 2 "" "" "" "SOURCES;MODULES;OPTIONS")
  set(script "${CMAKE_SOURCE_DIR}/tools/translate_cython.py")
  set(stamp "${CMAKE_BINARY_DIR}/${name}.translated")
  set(jobs "")
  set(c_files "")
  foreach(source module IN ZIP_LISTS _SOURCES _MODULES)
    string(REGEX REPLACE "\\.pyx$" ".c" c_file "${CMAKE_BINARY_DIR}/${source}")
    get_filename_component(folder "${c_file}" DIRECTORY)
    file(MAKE_DIRECTORY "${folder}")
    list(APPEND jobs "${CMAKE_SOURCE_DIR}/${source}" ${module} "${c_file}")
    list(APPEND c_files "${c_file}")
  endforeach()
  add_custom_command(
    OUTPUT "${stamp}"
    BYPRODUCTS ${c_files}
    COMMAND Python::Interpreter "${script}" "${stamp}" ${jobs}
            -- -3 --warning-errors ${_OPTIONS} -I "${CMAKE_SOURCE_DIR}"
    DEPENDS "${script}" ${_SOURCES}
    DEPFILE "${stamp}.dep"
    COMMENT "Translating the Cython of ${name}"
    VERBATIM)
  set(${out} ${${out}} ${c_files} "${stamp}" PARENT_SCOPE)
endfunction()

# The same for one source.
function(skiff_cythonize out source module)
  skiff_translate(${out} ${module} SOURCES "${source}" MODULES ${module})
  set(${out} ${${out}} PARENT_SCOPE)
endfunction()

function(skiff_compile_options target)
  target_include_directories(${target} PRIVATE "${CMAKE_SOURCE_DIR}/include")
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${SKIFF_WERROR}>:-Werror>)
  # A call into another library then takes one jump and not two.
  target_compile_options(${target} PRIVATE -fno-plt)
endfunction()

# Compiles every .pyx file under the given folders, for use with no interpreter.
function(skiff_bare_objects target kind)
  list(TRANSFORM ARGN APPEND "/*.pyx" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_SOURCE_DIR}" ${patterns})
  list(TRANSFORM sources REPLACE "\\.pyx$" "" OUTPUT_VARIABLE stems)
  list(TRANSFORM stems REPLACE "/" "." OUTPUT_VARIABLE modules)
  set(generated "")
  skiff_translate(generated ${target} SOURCES ${sources} MODULES ${modules}
                  OPTIONS -X cdivision=True -X auto_pickle=False)
  # Files of one name in different folders would clash on their initialisation function.
  foreach(stem ${stems})
    get_filename_component(leaf "${stem}" NAME)
    string(MAKE_C_IDENTIFIER "${stem}" unique)
    set_property(SOURCE "${CMAKE_BINARY_DIR}/${stem}.c" APPEND PROPERTY COMPILE_DEFINITIONS
                 "PyInit_${leaf}=unused_${unique}")
  endforeach()
  add_library(${target} ${kind} ${generated})
  skiff_compile_options(${target})
  target_include_directories(${target} SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
  # A span's base may be an offset, so pointers must wrap as integers do.
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections -fno-strict-overflow
                         -fno-semantic-interposition -fno-strict-aliasing -ffp-contract=off)
  # Functions in a table share a signature, and Cython cannot mark a parameter as unused.
  target_compile_options(${target} PRIVATE -Wno-unused-parameter)
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${SKIFF_CAN_LTO})
endfunction()

# A library of such files. The linker drops each module's initialisation, and any other use of
# Python is an undefined symbol.
function(skiff_bare_library target kind exports)
  skiff_bare_objects(${target} ${kind} ${ARGN})
  # nodelete: background threads and fork handlers outlive a dlclose.
  target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:-z,nodelete
                      $<$<NOT:$<BOOL:${SKIFF_FUZZ}>>:LINKER:-z,defs>  # clang's runtime comes later
                      "LINKER:--version-script=${CMAKE_SOURCE_DIR}/${exports}")
  target_link_libraries(${target} PRIVATE Threads::Threads)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN"
                        LINK_DEPENDS "${CMAKE_SOURCE_DIR}/${exports}")
  install(TARGETS ${target} LIBRARY DESTINATION skiff/lib NAMELINK_SKIP)
endfunction()
