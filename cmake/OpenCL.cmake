# OpenCL device memory, the OpenCL driver, and the driver's side in the daemon's worker. None links
# to an OpenCL library. Device memory needs only CL/cl.h, which a build requirement has too.
find_path(SKIFF_OPENCL_INCLUDE CL/cl_icd.h)
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import nvidia.cuda_opencl as p; print(*p.__path__)"
                OUTPUT_VARIABLE from_wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
# Not cached, since pip deletes the wheel's folder after each build.
find_path(SKIFF_OPENCL_MEMORY_INCLUDE CL/cl.h HINTS ${SKIFF_OPENCL_INCLUDE} PATHS "${from_wheel}/include"
          NO_CACHE)

set(memory "${CMAKE_BINARY_DIR}/pyx/memory/opencl")
get_target_property(sources skiff SOURCES)
list(FILTER sources INCLUDE REGEX "/pyx/memory/opencl/")
list(REMOVE_ITEM sources "${memory}/not_built.c")
if(SKIFF_OPENCL_MEMORY_INCLUDE)
  set_property(SOURCE "${memory}/not_built.c" PROPERTY HEADER_FILE_ONLY ON)
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_DEFINITIONS CL_TARGET_OPENCL_VERSION=120)
  target_include_directories(skiff SYSTEM PRIVATE ${SKIFF_OPENCL_MEMORY_INCLUDE})
else()
  message(STATUS "Leaving out OpenCL device memory: CL/cl.h is missing")
  set_property(SOURCE ${sources} PROPERTY HEADER_FILE_ONLY ON)
endif()

if(NOT SKIFF_OPENCL_INCLUDE)
  message(STATUS "Leaving out the OpenCL driver: CL/cl_icd.h is missing")
  return()
endif()

set(folder forwarder/opencl)
skiff_bare_objects(opencl_common OBJECT ${folder}/common)
set_target_properties(opencl_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
skiff_bare_library(opencl_server MODULE ${folder}/server/exports.map ${folder}/server)
skiff_bare_library(SkiffOpenCL MODULE ${folder}/client/exports.map ${folder}/client)
target_sources(SkiffOpenCL PRIVATE ${folder}/client/dispatch.c)

foreach(target opencl_server SkiffOpenCL)
  target_link_libraries(${target} PRIVATE opencl_common skiff ${CMAKE_DL_LIBS})
  target_include_directories(${target} SYSTEM PRIVATE ${SKIFF_OPENCL_INCLUDE})
  target_include_directories(${target} PRIVATE "${CMAKE_SOURCE_DIR}")
  target_compile_definitions(${target} PRIVATE CL_TARGET_OPENCL_VERSION=300
    CL_USE_DEPRECATED_OPENCL_1_0_APIS CL_USE_DEPRECATED_OPENCL_1_1_APIS
    CL_USE_DEPRECATED_OPENCL_1_2_APIS CL_USE_DEPRECATED_OPENCL_2_2_APIS)
endforeach()

install(FILES ${folder}/client/skiff.icd DESTINATION skiff/lib/opencl)
