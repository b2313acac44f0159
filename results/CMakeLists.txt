psbench_component(results
  diagnosis.cpp file.cpp histogram.cpp json.cpp links.cpp model.cpp output_file.cpp statistics.cpp
  tensorboard.cpp text_file.cpp
  regression/comparison.cpp regression/comparison_formats.cpp regression/differences.cpp
  regression/history.cpp regression/intervals.cpp regression/metric.cpp regression/trend.cpp
  regression/trend_formats.cpp
  report/case_details.cpp report/chart.cpp report/escape.cpp report/exports.cpp
  report/host_tables.cpp report/html.cpp report/html_page.cpp report/rate_charts.cpp
  report/report.cpp report/reproduction.cpp report/soak_report.cpp report/summary_table.cpp
  report/table.cpp)
target_link_libraries(psbench_results
  PUBLIC nlohmann_json::nlohmann_json PRIVATE Boost::headers fmt::fmt)

# The published figures are built in, so that the program needs no data files.
file(READ published/original.json published_json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS published/original.json)
configure_file(published/original.h.in generated/original.h @ONLY)
target_include_directories(psbench_results PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
