cmake_minimum_required(VERSION 3.21)
project(skiff VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES C)

option(SKIFF_WERROR "Treat compiler warnings as errors" OFF)
option(SKIFF_FUZZ "Add the rig that tools/fuzz needs" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(OpenSSL 3.0 REQUIRED)
find_package(Threads REQUIRED)
# A small transfer passes through a dozen modules; inlining across them matters.
include(CheckIPOSupported)
check_ipo_supported(RESULT SKIFF_CAN_LTO)
# GCC clears a small struct with `rep stos`, which costs more than an 8-byte transfer.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mstringop-strategy=libcall SKIFF_CAN_AVOID_REP)
add_compile_options($<$<BOOL:${SKIFF_CAN_AVOID_REP}>:-mstringop-strategy=libcall>)
include(cmake/Cython.cmake)
include(cmake/Embed.cmake)

set(folders pyx/base pyx/memory pyx/fused pyx/engine pyx/group pyx/service)
if(SKIFF_FUZZ)
  list(APPEND folders tests/fuzz/rig)
endif()
skiff_bare_library(skiff SHARED pyx/exports.map ${folders})
skiff_embed(skiff "${CMAKE_SOURCE_DIR}/pyx/fused/device_src")
target_compile_definitions(skiff PRIVATE SKIFF_VERSION="${PROJECT_VERSION}")
target_link_libraries(skiff PRIVATE OpenSSL::SSL OpenSSL::Crypto ${CMAKE_DL_LIBS} m)

foreach(name shm tcp)
  skiff_bare_library(skiff_${name} MODULE transports/exports.map transports/${name})
  target_link_libraries(skiff_${name} PRIVATE skiff_common ${CMAKE_DL_LIBS})
endforeach()

# These are left out where their headers are missing, and `skiff info` then says what to install.
function(skiff_optional_transport name header)
  find_path(SKIFF_${name}_INCLUDE ${header})
  set(libraries "")
  foreach(library ${ARGN})
    find_library(SKIFF_${library}_LIBRARY ${library})
    list(APPEND libraries ${SKIFF_${library}_LIBRARY})
  endforeach()
  if(NOT SKIFF_${name}_INCLUDE OR libraries MATCHES "NOTFOUND")
    message(STATUS "Leaving out the ${name} transport: ${header} or its library is missing")
    return()
  endif()
  skiff_bare_library(skiff_${name} MODULE transports/exports.map transports/${name})
  target_include_directories(skiff_${name} SYSTEM PRIVATE ${SKIFF_${name}_INCLUDE})
  target_include_directories(skiff_${name} PRIVATE "${CMAKE_SOURCE_DIR}")
  target_link_libraries(skiff_${name} PRIVATE skiff_common ${libraries} ${CMAKE_DL_LIBS})
endfunction()

skiff_bare_objects(skiff_common OBJECT transports/common)
set_target_properties(skiff_common PROPERTIES EXCLUDE_FROM_ALL ON POSITION_INDEPENDENT_CODE ON)
skiff_optional_transport(rdma rdma/rdma_cma.h ibverbs rdmacm)
skiff_optional_transport(ucx ucp/api/ucp.h)
skiff_optional_transport(fabric rdma/fabric.h)

skiff_bare_library(porter MODULE forwarder/porter/exports.map forwarder/porter)
target_link_libraries(porter PRIVATE skiff)

skiff_bare_objects(scif_common OBJECT forwarder/scif/common)
set_target_properties(scif_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
skiff_bare_library(scif_gateway MODULE forwarder/scif/gateway/exports.map forwarder/scif/gateway)
target_link_libraries(scif_gateway PRIVATE scif_common skiff ${CMAKE_DL_LIBS})
skiff_bare_library(scif SHARED forwarder/scif/exports.map forwarder/scif/core forwarder/scif/direct
                   forwarder/scif/memory forwarder/scif/remote)
target_link_libraries(scif PRIVATE scif_common skiff m)
set_target_properties(scif PROPERTIES SOVERSION 0)
# Wheels hold no symbolic links, so the name that -lscif finds is a copy.
install(CODE "file(COPY_FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/skiff/lib/libscif.so.0\"
                             \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/skiff/lib/libscif.so\")")

include(cmake/OpenCL.cmake)

skiff_cythonize(binding pyx/binding/_core.pyx skiff._core)
Python_add_library(_core MODULE WITH_SOABI ${binding})
skiff_compile_options(_core)
target_compile_definitions(_core PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
                           NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
target_link_libraries(_core PRIVATE skiff Python::NumPy)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _core LIBRARY DESTINATION skiff)

install(DIRECTORY include/ DESTINATION skiff/include)
include(cmake/Packages.cmake)
