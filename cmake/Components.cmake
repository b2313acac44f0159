# psbench_component(FOLDER [USES folder...] [PUBLIC library...] [PRIVATE library...])
# Makes a folder's sources a static library, included as "psbench/<folder>/...". Each gets an
# include root that holds only itself, so including a folder that it does not use fails to compile.
function(psbench_component folder)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "" "SOURCES;USES;PUBLIC;PRIVATE")
  get_filename_component(name ${folder} NAME)
  get_filename_component(parent ${PROJECT_BINARY_DIR}/include/${name}/psbench/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${parent}/${name} SYMBOLIC)
  if(NOT the_SOURCES)
    file(GLOB_RECURSE the_SOURCES CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  endif()
  add_library(psbench_${name} STATIC ${the_SOURCES})
  target_include_directories(psbench_${name}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/${name}>)
  list(TRANSFORM the_USES REPLACE ".+" "$<BUILD_INTERFACE:psbench_\\0>")
  target_link_libraries(psbench_${name} PUBLIC ${the_USES} ${the_PUBLIC} PRIVATE ${the_PRIVATE})
endfunction()

# Lets psbench say what to install, if this module of the project's own was not built.
function(psbench_optional_module name needs)
  set_property(TARGET psbench_transport APPEND_STRING PROPERTY psbench_optional_modules
    "{\"${name}\", \"${needs}\"},\n")
endfunction()

# Builds a transport that psbench loads on use, as <folder>/psbench-<name>.so.
function(psbench_module name folder)
  add_library(psbench-${name} MODULE ${ARGN})
  target_link_libraries(psbench-${name} PRIVATE psbench_transport fmt::fmt)
  set_target_properties(psbench-${name} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  set_property(GLOBAL APPEND PROPERTY psbench_${folder} psbench-${name})
endfunction()
