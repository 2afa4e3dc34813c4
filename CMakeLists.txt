cmake_minimum_required(VERSION 3.21)
project(skiff VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES C)

option(SKIFF_WERROR "Treat compiler warnings as errors" OFF)
option(SKIFF_DEBUG "Assert the rules of the engine's locks and states" OFF)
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
skiff_embed(skiff "${CMAKE_SOURCE_DIR}/pyx/fused/device_src"
  "${CMAKE_SOURCE_DIR}/pyx/memory/cuda/device_src")
target_compile_definitions(skiff PRIVATE SKIFF_VERSION="${PROJECT_VERSION}"
                           $<$<BOOL:${SKIFF_DEBUG}>:SKIFF_DEBUG>)
target_link_libraries(skiff PRIVATE OpenSSL::SSL OpenSSL::Crypto ${CMAKE_DL_LIBS} m)

skiff_bare_library(dispatch MODULE forwarder/dispatch/exports.map forwarder/dispatch)
target_link_libraries(dispatch PRIVATE skiff)

include(cmake/Transports.cmake)
include(cmake/Scif.cmake)
include(cmake/OpenCL.cmake)
include(cmake/Binding.cmake)

install(DIRECTORY include/ DESTINATION skiff/include)
include(cmake/Packages.cmake)
