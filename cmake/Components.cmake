# Most of the compile time goes into templates that every folder instantiates again. So on a machine
# with few cores, several folders share one translation unit. Each such unit takes 3 GB to compile.
include(ProcessorCount)
ProcessorCount(cores)
cmake_host_system_information(RESULT memory_mib QUERY TOTAL_PHYSICAL_MEMORY)
set(joining_pays OFF)
if(CMAKE_UNITY_BUILD AND CMAKE_BUILD_TYPE STREQUAL Release
    AND cores LESS_EQUAL 4 AND memory_mib GREATER 7000)
  set(joining_pays ON)
endif()
option(PSBENCH_JOIN_FOLDERS "Compile several folders as one translation unit" ${joining_pays})

# These are defined first, since Ninja starts its jobs in order, and they take longest.
if(PSBENCH_JOIN_FOLDERS)
  foreach(unit joined_commands joined_data)
    add_library(psbench_${unit} STATIC)
    set_target_properties(psbench_${unit} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endforeach()
endif()

# psbench_component(FOLDER [UNTIMED unit] [USES folder...] [PUBLIC library...] [PRIVATE library...])
# Makes a folder's sources a static library, included as "psbench/<folder>/...". Each gets an
# include root that holds only itself, so including a folder that it does not use fails to compile.
# UNTIMED marks a folder that is off the data path, and names the unit that it may join.
function(psbench_component folder)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "UNTIMED" "SOURCES;USES;PUBLIC;PRIVATE")
  get_filename_component(name ${folder} NAME)
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  get_filename_component(parent ${include_root}/psbench/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${parent}/${name} SYMBOLIC)
  if(NOT the_SOURCES)
    file(GLOB_RECURSE the_SOURCES CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  endif()
  list(TRANSFORM the_USES REPLACE ".+" "$<BUILD_INTERFACE:psbench_\\0>")

  if(the_UNTIMED AND PSBENCH_JOIN_FOLDERS)
    set(library psbench_joined_${the_UNTIMED})
    add_library(psbench_${name} INTERFACE)
    target_include_directories(psbench_${name} INTERFACE ${include_root})
    target_link_libraries(psbench_${name} INTERFACE ${library} ${the_USES} ${the_PUBLIC})
    target_link_libraries(${library} PRIVATE psbench_${name})
  else()
    set(library psbench_${name})
    add_library(${library} STATIC)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${include_root}>)
    target_link_libraries(${library} PUBLIC ${the_USES} ${the_PUBLIC})
  endif()
  target_sources(${library} PRIVATE ${the_SOURCES})
  target_link_libraries(${library} PRIVATE ${the_PRIVATE})
  if(the_UNTIMED)
    # -Og is the level that compiles fastest, even faster than -O0.
    target_compile_options(${library} PRIVATE $<$<CONFIG:Release>:-Og>)
    set_property(GLOBAL APPEND PROPERTY psbench_untimed ${library})
  endif()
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
