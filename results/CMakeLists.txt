psbench_component(results
  file.cpp histogram.cpp model.cpp output_file.cpp statistics.cpp
  report/case_details.cpp report/summary_table.cpp report/table.cpp)
target_link_libraries(psbench_results PUBLIC nlohmann_json::nlohmann_json PRIVATE Boost::headers fmt::fmt)
