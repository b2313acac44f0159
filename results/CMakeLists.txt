psbench_component(results/format UNTIMED data USES base)
psbench_component(results/analysis UNTIMED data USES format PRIVATE Boost::headers)
psbench_component(results/report UNTIMED data USES analysis PRIVATE Boost::headers psbench_built_in)
