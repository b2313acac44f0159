# The layers, from the bottom up.
psbench_component(bench/system UNTIMED data USES transport)
psbench_component(bench/patterns USES format kernels)
psbench_component(bench/engine USES patterns system analysis PRIVATE Boost::context)
psbench_component(bench/machine UNTIMED data USES kernels transport format
  PRIVATE PkgConfig::hwloc psbench_built_in)
psbench_component(bench/traces USES patterns transport PRIVATE Boost::headers ZLIB::ZLIB)
# A trace may be gigabytes long, so its reader is optimised.
target_compile_options(psbench_traces PRIVATE $<$<CONFIG:Release>:-O1>)
psbench_component(bench/spec UNTIMED data USES traces machine PRIVATE PkgConfig::yaml)
psbench_component(bench/control UNTIMED commands USES engine machine)
psbench_component(bench/launch UNTIMED commands USES control PRIVATE PkgConfig::yaml)
psbench_component(bench/import UNTIMED data USES patterns analysis PRIVATE Boost::headers)
psbench_component(bench/study UNTIMED commands USES spec launch import report)
psbench_component(bench/cli UNTIMED commands USES study PRIVATE CLI11::CLI11)

# The linker keeps the first copy of each template that it meets, so the optimised code comes first.
set(optimised kernels transport engine patterns base traces)
list(TRANSFORM optimised REPLACE ".+" "$<TARGET_OBJECTS:psbench_\\0>")
add_executable(psbench main.cpp)
target_link_libraries(psbench PRIVATE ${optimised} psbench_cli)

if(PSBENCH_TESTS)
  find_package(benchmark REQUIRED)
  add_executable(psbench-micro micro/engine_benchmarks.cpp micro/kernel_benchmarks.cpp
                               micro/transport_benchmarks.cpp)
  target_link_libraries(psbench-micro PRIVATE ${optimised} psbench_cli benchmark::benchmark)
endif()
