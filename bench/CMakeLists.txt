psbench_component(bench
  affinity/planner.cpp affinity/topology.cpp
  cli/ab_command.cpp cli/arguments.cpp cli/case_flags.cpp cli/compare_command.cpp cli/gate.cpp
  cli/info_command.cpp cli/main_command.cpp cli/measuring.cpp cli/progress.cpp
  cli/report_command.cpp cli/run_command.cpp
  cluster/agent.cpp cluster/channel.cpp cluster/child_process.cpp cluster/coordinator.cpp
  cluster/gpus.cpp cluster/interrupt.cpp cluster/job.cpp cluster/local_launcher.cpp
  cluster/protocol.cpp cluster/shell_command.cpp cluster/task_process.cpp
  host/host.cpp host/limits.cpp host/process_memory.cpp
  suite/add_ceiling.cpp suite/campaign.cpp suite/case_plan.cpp suite/other_psbench.cpp
  suite/parameters.cpp suite/repetition.cpp suite/runner.cpp suite/sweep.cpp suite/sweep_file.cpp
  workload/contents.cpp workload/crew.cpp workload/exchange.cpp workload/server.cpp
  workload/task.cpp workload/tensor.cpp workload/worker.cpp workload/workload.cpp)
target_link_libraries(psbench_bench
  PUBLIC psbench_kernels psbench_transport psbench_results fmt::fmt
  PRIVATE Boost::headers CLI11::CLI11 PkgConfig::hwloc PkgConfig::yaml)
set_source_files_properties(host/host.cpp PROPERTIES
  COMPILE_DEFINITIONS PSBENCH_VERSION="${PROJECT_VERSION}")

add_executable(psbench cli/main.cpp)
target_link_libraries(psbench PRIVATE psbench_bench)
get_property(modules GLOBAL PROPERTY psbench_modules)
if(modules)
  add_dependencies(psbench ${modules})
endif()

if(benchmark_FOUND)
  add_executable(psbench-micro micro/kernel_benchmarks.cpp micro/transport_benchmarks.cpp)
  target_link_libraries(psbench-micro PRIVATE psbench_bench benchmark::benchmark)
endif()
