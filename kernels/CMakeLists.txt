psbench_component(kernels cpu_kernels.cpp)
target_link_libraries(psbench_kernels PRIVATE PkgConfig::highway)
# Highway includes the source once for each instruction set.
set_target_properties(psbench_kernels PROPERTIES UNITY_BUILD OFF)
