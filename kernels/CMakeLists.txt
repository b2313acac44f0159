psbench_component(kernels SOURCES cpu_kernels.cpp simd.cpp PRIVATE PkgConfig::highway)
# Highway includes the source once for each instruction set.
set_target_properties(psbench_kernels PROPERTIES UNITY_BUILD OFF)
