cmake_minimum_required(VERSION 3.22)
project(psbench VERSION 0.3.0 LANGUAGES CXX)

option(PSBENCH_TESTS "Build the tests" OFF)
option(PSBENCH_WERROR "Treat compiler warnings as errors" OFF)
set(PSBENCH_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")
set(PSBENCH_DATA_PATH_FLAGS "" CACHE STRING "More compiler flags for the code that is timed")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(CompilerSettings)
include(Components)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(Boost_USE_STATIC_LIBS ON)  # So that a copy of the program runs on hosts without Boost.
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(ZLIB REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(benchmark QUIET)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0)

add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(transport)
add_subdirectory(results)
include(CudaModule)
add_subdirectory(bench)

get_property(modules GLOBAL PROPERTY psbench_modules)
foreach(timed psbench_kernels psbench_transport psbench_patterns psbench_engine ${modules})
  # Aligned functions keep their place in a cache line when other code changes.
  target_compile_options(${timed} PRIVATE -falign-functions=64 ${PSBENCH_DATA_PATH_FLAGS})
endforeach()

# These components are not on the data path, and compile in two thirds of the time at -O1.
set(untimed psbench_report psbench_traces psbench_spec psbench_launch psbench_import psbench_study
  psbench_cli)
foreach(component ${untimed})
  target_compile_options(${component} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

if(PSBENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# UBSan's checks of every pointer take 40% of the compile time. They add little to ASan's in code
# that does not work on raw memory.
if(PSBENCH_TESTS AND PSBENCH_SANITIZE STREQUAL "address,undefined")
  foreach(target ${untimed} psbench_format psbench_analysis psbench_control unit-tests)
    target_compile_options(${target} PRIVATE
      -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)
  endforeach()
endif()

if(NOT PSBENCH_SANITIZE)
  include(Install)
endif()
