psbench_component(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE Boost::headers ICU::uc PkgConfig::yaml)
# Modules take only the first object from it, and so need none of the libraries behind the second.
set_target_properties(psbench_base PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources psbench_base SOURCES)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP files)
set_source_files_properties(dates.cpp text.cpp units.cpp PROPERTIES UNITY_GROUP text)
