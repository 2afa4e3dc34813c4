# Translates Cython sources and appends the C files to the list named by `out`.
function(skiff_cythonize out source module)
  string(REGEX REPLACE "\\.pyx$" ".c" c_file "${CMAKE_BINARY_DIR}/${source}")
  get_filename_component(folder "${c_file}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${c_file}"
    COMMAND Python::Interpreter -m cython -3 -M --warning-errors ${ARGN} -I "${CMAKE_SOURCE_DIR}"
            --module-name ${module} "${CMAKE_SOURCE_DIR}/${source}" -o "${c_file}"
    DEPENDS "${source}"
    DEPFILE "${c_file}.dep"
    VERBATIM)
  set(${out} ${${out}} "${c_file}" PARENT_SCOPE)
endfunction()

function(skiff_compile_options target)
  target_include_directories(${target} PRIVATE "${CMAKE_SOURCE_DIR}/include")
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${SKIFF_WERROR}>:-Werror>)
endfunction()

# Compiles every .pyx file under the given folders, for use with no interpreter.
function(skiff_bare_objects target kind)
  set(generated "")
  foreach(folder ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_SOURCE_DIR}" "${folder}/*.pyx")
    foreach(source ${sources})
      string(REGEX REPLACE "\\.pyx$" "" module "${source}")
      string(REPLACE "/" "." module "${module}")
      skiff_cythonize(generated "${source}" ${module} -X cdivision=True -X auto_pickle=False)
      # Files of one name in different folders would clash on their initialisation function.
      get_filename_component(leaf "${source}" NAME_WE)
      string(MAKE_C_IDENTIFIER "${module}" unique)
      list(GET generated -1 newest)
      set_property(SOURCE "${newest}" APPEND PROPERTY COMPILE_DEFINITIONS
                   "PyInit_${leaf}=unused_${unique}")
    endforeach()
  endforeach()
  add_library(${target} ${kind} ${generated})
  skiff_compile_options(${target})
  target_include_directories(${target} SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections
                         -fno-semantic-interposition -fno-strict-aliasing -fwrapv -ffp-contract=off)
  # Functions in a table share a signature, and Cython cannot mark a parameter as unused.
  target_compile_options(${target} PRIVATE -Wno-unused-parameter)
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${SKIFF_CAN_LTO})
endfunction()

# A library of such files. The linker drops each module's initialisation, and any other use of
# Python is an undefined symbol.
function(skiff_bare_library target kind exports)
  skiff_bare_objects(${target} ${kind} ${ARGN})
  # nodelete: background threads and fork handlers outlive a dlclose.
  target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:-z,defs LINKER:-z,nodelete
                      "LINKER:--version-script=${CMAKE_SOURCE_DIR}/${exports}")
  target_link_libraries(${target} PRIVATE Threads::Threads)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN"
                        LINK_DEPENDS "${CMAKE_SOURCE_DIR}/${exports}")
  install(TARGETS ${target} LIBRARY DESTINATION skiff/lib NAMELINK_SKIP)
endfunction()
