# For transports built outside psbench's tree; see docs/writing-a-transport.md.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
include(${CMAKE_CURRENT_LIST_DIR}/psbench-targets.cmake)

# Builds the sources as psbench-<name>.so, in a target of that name.
function(psbench_add_transport name)
  add_library(psbench-${name} MODULE ${ARGN})
  target_link_libraries(psbench-${name} PRIVATE psbench::transport)
  set_target_properties(psbench-${name} PROPERTIES PREFIX "")
endfunction()
