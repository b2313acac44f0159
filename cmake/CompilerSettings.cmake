set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Nothing replaces psbench's own functions at run time, so they may be inlined and called directly.
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT PSBENCH_LINT_ONLY)
  # GCC compiles about a sixth faster if it may use 1 GiB before it collects garbage.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:--param=ggc-min-heapsize=1048576>)
  # On aarch64, it would print pages of notes about a calling convention that GCC 10 changed.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-psabi>)
endif()

# Designated initialisers leave the other members at their defaults on purpose.
set(warnings -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees overlapping copies in every "literal" + std::string (GCC bug 105329).
  list(APPEND warnings -Wno-restrict)
endif()
if(PSBENCH_WERROR)
  list(APPEND warnings -Werror)
endif()
# The warnings take a twelfth of the compile time, and are of no use in a user's build.
if(PSBENCH_WERROR OR CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
endif()

if(PSBENCH_SANITIZE)
  add_compile_options(-fsanitize=${PSBENCH_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PSBENCH_SANITIZE})
endif()
