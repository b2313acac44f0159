# The layers, from the bottom up.
psbench_component(bench/system USES transport)
psbench_component(bench/patterns USES format kernels)
psbench_component(bench/engine USES patterns system analysis PRIVATE Boost::context)
psbench_component(bench/machine USES kernels transport format PRIVATE PkgConfig::hwloc)
psbench_component(bench/spec USES patterns machine PRIVATE PkgConfig::yaml)
psbench_component(bench/control USES engine machine)
psbench_component(bench/launch USES control PRIVATE PkgConfig::yaml)
psbench_component(bench/study USES spec launch report)
psbench_component(bench/cli USES study PRIVATE CLI11::CLI11)
target_compile_definitions(psbench_machine PRIVATE PSBENCH_VERSION="${PROJECT_VERSION}")

add_executable(psbench main.cpp)
target_link_libraries(psbench PRIVATE psbench_cli)
get_property(modules GLOBAL PROPERTY psbench_modules)
if(modules)
  add_dependencies(psbench ${modules})
endif()

if(benchmark_FOUND)
  add_executable(psbench-micro micro/engine_benchmarks.cpp micro/kernel_benchmarks.cpp
                               micro/transport_benchmarks.cpp)
  target_link_libraries(psbench-micro PRIVATE psbench_cli benchmark::benchmark)
endif()
