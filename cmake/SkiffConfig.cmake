# find_package(Skiff) defines Skiff::skiff (skiff.h) and Skiff::scif (scif.h and skiff_scif.h).

function(_skiff_import target file soname)
  if(TARGET ${target})
    return()
  endif()
  get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/${file}"
    IMPORTED_SONAME "${soname}"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include")
endfunction()

_skiff_import(Skiff::skiff libskiff.so libskiff.so.0)
_skiff_import(Skiff::scif libscif.so.0 libscif.so.0)
