psbench_component(bench
  affinity/planner.cpp affinity/topology.cpp
  cli/ab_command.cpp cli/arguments.cpp cli/campaign_flags.cpp cli/case_flags.cpp
  cli/compare_command.cpp cli/gate.cpp cli/generate_command.cpp cli/host_flags.cpp
  cli/info_command.cpp cli/main_command.cpp cli/measuring.cpp cli/progress.cpp
  cli/report_command.cpp cli/run_command.cpp cli/soak_command.cpp cli/tune_command.cpp
  cluster/agent.cpp cluster/channel.cpp cluster/child_process.cpp cluster/coordinator.cpp
  cluster/data_network.cpp cluster/fleet.cpp cluster/gpus.cpp cluster/job.cpp cluster/protocol.cpp
  cluster/task_process.cpp
  host/host.cpp host/limits.cpp host/network.cpp host/process_memory.cpp
  launch/condor_launcher.cpp launch/external_launcher.cpp launch/local_launcher.cpp
  launch/meeting.cpp launch/rank.cpp launch/ssh_launcher.cpp launch/ssh_session.cpp
  layout/autodist.cpp layout/cluster.cpp layout/cluster_file.cpp layout/host_names.cpp
  layout/line_formats.cpp layout/tf_config.cpp
  model/architectures.cpp model/model.cpp model/model_csv.cpp model/placement.cpp
  model/safetensors.cpp
  suite/add_ceiling.cpp suite/campaign.cpp suite/case_plan.cpp suite/fit.cpp suite/make_job.cpp
  suite/other_psbench.cpp suite/parameters.cpp suite/repetition.cpp suite/resume.cpp
  suite/runner.cpp suite/soak.cpp suite/sweep.cpp suite/sweep_file.cpp suite/trace.cpp
  suite/tuning.cpp
  system/interrupt.cpp system/shell_command.cpp system/subprocess.cpp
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
