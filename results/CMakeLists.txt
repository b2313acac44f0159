psbench_component(results/format USES base)
psbench_component(results/analysis USES format PRIVATE Boost::headers)
psbench_component(results/report USES analysis PRIVATE Boost::headers)

# The published figures are built in, so that the program needs no data files.
file(READ published/original.json published_json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS published/original.json)
configure_file(published/original.h.in generated/original.h @ONLY)
target_include_directories(psbench_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
