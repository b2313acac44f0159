psbench_component(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE Boost::headers ICU::uc PkgConfig::yaml)
# Modules take single objects from it, and so need none of the libraries behind the others.
if(NOT PSBENCH_LINT_ONLY)
  set_target_properties(psbench_base PROPERTIES UNITY_BUILD OFF)
endif()
