# Makes the current folder a static library, included as "psbench/<folder>/...".
# Each component gets an include root that holds only itself, so including a component
# that the target does not link fails to compile.
function(psbench_component name)
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root}/psbench)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/psbench/${name} SYMBOLIC)
  add_library(psbench_${name} STATIC ${ARGN})
  target_include_directories(psbench_${name} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# Builds a transport that psbench loads on use, as <folder>/psbench-<name>.so.
function(psbench_module name folder)
  add_library(psbench-${name} MODULE ${ARGN})
  target_link_libraries(psbench-${name} PRIVATE psbench_transport fmt::fmt)
  set_target_properties(psbench-${name} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  set_property(GLOBAL APPEND PROPERTY psbench_${folder} psbench-${name})
endfunction()
