# libscif, and its gateway's side in the daemon's worker.
skiff_bare_objects(scif_common OBJECT forwarder/scif/common)
set_target_properties(scif_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
skiff_bare_library(scif_gateway MODULE forwarder/scif/gateway/exports.map forwarder/scif/gateway)
target_link_libraries(scif_gateway PRIVATE scif_common skiff ${CMAKE_DL_LIBS})
set(scif_folders base memory core direct remote api)
list(TRANSFORM scif_folders PREPEND forwarder/scif/)
skiff_bare_library(scif SHARED forwarder/scif/exports.map ${scif_folders})
target_link_libraries(scif PRIVATE scif_common skiff m)
set_target_properties(scif PROPERTIES SOVERSION 0)
# Wheels hold no symbolic links, so the name that -lscif finds is a copy.
install(CODE "file(COPY_FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/skiff/lib/libscif.so.0\"
                             \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/skiff/lib/libscif.so\")")
