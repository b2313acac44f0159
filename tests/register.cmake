# Every test has a label for its kind and one for its area: `ctest --test-dir build -L faults`.
include(GoogleTest)

# psbench_test(KIND AREA [ENV name=value...] COMMAND word...)
function(psbench_test kind area)
  cmake_parse_arguments(PARSE_ARGV 2 the "" "" "ENV;COMMAND")
  add_test(NAME ${kind}/${area} COMMAND ${the_COMMAND} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  list(APPEND the_ENV PSBENCH_BUILD=${PROJECT_BINARY_DIR} PYTHONDONTWRITEBYTECODE=1)
  set_tests_properties(${kind}/${area} PROPERTIES
    LABELS "${kind};${area}" ENVIRONMENT "${the_ENV}" TIMEOUT 1800)
endfunction()

gtest_discover_tests(unit-tests TEST_PREFIX unit/ DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES LABELS unit)

set(conformance conformance-tests --gtest_brief=1)
psbench_test(conformance built-in COMMAND ${conformance} --gtest_filter=Tcp*:Shm*)
psbench_test(conformance modules COMMAND ${conformance} --gtest_filter=-Tcp*:Shm*:Rdma*:Gpu*)
# Their two ends poll, so each needs a CPU.
set_tests_properties(conformance/built-in conformance/modules PROPERTIES PROCESSORS 2)

if(CUDAToolkit_FOUND)
  set(double PSBENCH_MODULE_PATH=${PROJECT_BINARY_DIR}/cuda-double)
  psbench_test(cuda-double kernels ENV ${double} COMMAND gpu-tests --gtest_brief=1)
  psbench_test(cuda-double links ENV ${double} COMMAND ${conformance} --gtest_filter=Gpu*)
endif()

foreach(kind cli cluster guides)
  file(GLOB files CONFIGURE_DEPENDS ${kind}/test_*.py)
  foreach(file ${files})
    string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" area ${file})
    psbench_test(${kind} ${area} COMMAND /usr/bin/python3 -m pytest -q -rs ${file})
  endforeach()
endforeach()

# The default of scripts/test leaves these out, so that it ends within minutes.
set(long allreduce engine every_round fabric_personalities libfabric load nic_families pauses
  promises runs traffic)
list(TRANSFORM long PREPEND cli/)
set_property(TEST ${long} conformance/modules APPEND PROPERTY LABELS long)

psbench_test(rdma verbs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rdma/run)
set_tests_properties(rdma/verbs PROPERTIES SKIP_RETURN_CODE 77)
