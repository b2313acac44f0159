cmake_minimum_required(VERSION 3.22)
project(psbench VERSION 0.4.0 LANGUAGES CXX)

option(PSBENCH_TESTS "Build the tests" OFF)
option(PSBENCH_WERROR "Treat compiler warnings as errors" OFF)
set(PSBENCH_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")
set(PSBENCH_DATA_PATH_FLAGS "" CACHE STRING "More compiler flags for the code that is timed")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(CompilerSettings)
include(Components)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
option(Boost_USE_STATIC_LIBS "Link Boost statically, so that other hosts need not have it" ON)
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(ZLIB REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0)

# The program is built with its version and the published figures, and so needs no data files.
file(READ results/published/original.json published_json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS results/published/original.json)
configure_file(cmake/built_in.h.in generated/built_in.h @ONLY)
add_library(psbench_built_in INTERFACE)
target_include_directories(psbench_built_in INTERFACE ${PROJECT_BINARY_DIR}/generated)

# Like the warnings, the check of format strings is for developers. It takes a fifteenth of the time.
if(NOT PSBENCH_WERROR AND CMAKE_BUILD_TYPE STREQUAL Release AND fmt_VERSION VERSION_LESS 11)
  add_compile_definitions(FMT_CONSTEVAL=)
endif()

# Ninja starts its jobs in this order. The short ones come last, so that all cores finish together.
add_subdirectory(results)
add_subdirectory(bench)
add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(transport)
include(CudaModule)

get_property(modules GLOBAL PROPERTY psbench_modules)
if(modules)
  add_dependencies(psbench ${modules})
endif()
foreach(timed psbench_kernels psbench_transport psbench_patterns psbench_engine ${modules})
  # Aligned functions keep their place in a cache line when other code changes.
  target_compile_options(${timed} PRIVATE -falign-functions=64 ${PSBENCH_DATA_PATH_FLAGS})
endforeach()

if(PSBENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# UBSan's checks of every pointer take 40% of the compile time. They add little to ASan's in code
# that does not work on raw memory.
if(PSBENCH_TESTS AND PSBENCH_SANITIZE STREQUAL "address,undefined")
  get_property(untimed GLOBAL PROPERTY psbench_untimed)
  foreach(target ${untimed} unit-tests)
    target_compile_options(${target} PRIVATE
      -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)
  endforeach()
endif()

if(NOT PSBENCH_SANITIZE)
  include(Install)
endif()
