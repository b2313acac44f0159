if(PSBENCH_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzz/fuzzer.cpp fuzz/targets.cpp)
  target_link_libraries(fuzzer PRIVATE psbench_cli -fsanitize=fuzzer)
  return()
endif()

# These are built elsewhere, and named here for clang-tidy.
add_library(linted-only OBJECT EXCLUDE_FROM_ALL
  fuzz/fuzzer.cpp ../examples/unix-transport/unix_transport.cpp)
target_link_libraries(linted-only PRIVATE psbench_transport)

find_package(GTest REQUIRED)
find_path(RAPIDCHECK_INCLUDE_DIR rapidcheck.h REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
list(FILTER unit_sources EXCLUDE REGEX port_choice_test)
add_executable(unit-tests ${unit_sources} fuzz/targets.cpp)
target_compile_definitions(unit-tests PRIVATE
  PSBENCH_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/corpus"
  PSBENCH_EVIDENCE="${CMAKE_CURRENT_SOURCE_DIR}/causes/evidence")
target_include_directories(unit-tests SYSTEM PRIVATE ${RAPIDCHECK_INCLUDE_DIR})
target_link_libraries(unit-tests PRIVATE
  psbench_cli GTest::gtest_main PkgConfig::highway ${RAPIDCHECK_LIBRARY})

if(TARGET psbench-verbs)
  target_sources(unit-tests PRIVATE unit/port_choice_test.cpp ../transport/verbs/port_choice.cpp)
  target_link_libraries(unit-tests PRIVATE ibverbs)
endif()

add_executable(conformance-tests
  conformance/link_test.cpp conformance/optional_test.cpp conformance/peer.cpp
  conformance/transports.cpp)
target_link_libraries(conformance-tests PRIVATE psbench_machine GTest::gtest_main)

psbench_module(faulty test-modules doubles/faulty_transport.cpp)
psbench_module(spoiling spoiling-module doubles/spoiling_transport.cpp)
psbench_module(sysfs-nic sysfs-nic-module doubles/sysfs_nic_transport.cpp)

add_library(tampered-calls MODULE doubles/tampered_calls.cpp)
target_link_libraries(tampered-calls PRIVATE ${CMAKE_DL_LIBS})
add_library(dummy-driver MODULE doubles/dummy_driver.cpp)

if(TARGET psbench_libfabric)
  add_library(shuffling-fabric MODULE doubles/shuffling_fabric.cpp)
  target_link_libraries(shuffling-fabric PRIVATE psbench_libfabric -Wl,--wrap=fi_fabric)
  set_target_properties(shuffling-fabric PROPERTIES
    PREFIX "" OUTPUT_NAME psbench-libfabric LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/shuffling)

  add_library(fabric-personalities MODULE
    doubles/personalities/offers.cpp doubles/personalities/rules.cpp)
  target_link_libraries(fabric-personalities PRIVATE psbench_libfabric
    -Wl,--wrap=fi_fabric,--wrap=fi_getinfo,--wrap=fi_version)
  set_target_properties(fabric-personalities PROPERTIES PREFIX "" OUTPUT_NAME psbench-libfabric
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/personalities)
endif()

if(CUDAToolkit_FOUND)
  # The real module's code, linked to a double of the runtime. It is never installed.
  add_library(cuda-double MODULE
    doubles/cuda/devices.cpp doubles/cuda/memory.cpp doubles/cuda/streams.cpp)
  target_link_libraries(cuda-double PRIVATE psbench_cuda_transport psbench_cuda_kernels
    psbench_kernels psbench_transport fmt::fmt CUDA::toolkit)
  set_target_properties(cuda-double PROPERTIES
    PREFIX "" OUTPUT_NAME psbench-cuda-ipc LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-double)

  add_executable(gpu-tests gpu/double_test.cpp gpu/gpu_kernels_test.cpp)
  target_link_libraries(gpu-tests PRIVATE psbench_machine GTest::gtest_main CUDA::toolkit)
  target_compile_options(gpu-tests PRIVATE -O0)

  add_executable(device-copy ../scripts/peers/device_copy.cpp)
  target_link_libraries(device-copy PRIVATE CUDA::cudart_static)
endif()

# Test code need not be fast, and builds in a third of the time.
target_compile_options(unit-tests PRIVATE -O0)
target_compile_options(conformance-tests PRIVATE -O0)

include(register.cmake)
