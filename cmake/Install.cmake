# The program, its modules and manual; the headers and library for transports; and the .deb.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
# The program finds its modules by this path from its own, wherever it is installed.
get_property(modules GLOBAL PROPERTY psbench_modules)
install(TARGETS psbench RUNTIME DESTINATION bin)
set_target_properties(psbench PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(modules)
  set_target_properties(${modules} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${modules} LIBRARY DESTINATION lib/psbench)
endif()
if(TARGET conformance-tests)
  install(PROGRAMS $<TARGET_FILE:conformance-tests> DESTINATION bin RENAME psbench-conformance)
endif()
install(PROGRAMS scripts/ci-benchmark DESTINATION bin RENAME psbench-ci)

# Both come from the program's own table of flags, and so cannot fall behind it.
set(manual ${PROJECT_BINARY_DIR}/psbench.1)
set(completion ${PROJECT_BINARY_DIR}/psbench.bash)
add_custom_command(OUTPUT ${manual} ${completion} DEPENDS psbench
  COMMAND psbench generate manual --out ${manual}
  COMMAND psbench generate completion --out ${completion})
add_custom_target(manual ALL DEPENDS ${manual} ${completion})
install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${completion} RENAME psbench
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY docs examples sweeps DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY results/measured results/published DESTINATION ${CMAKE_INSTALL_DOCDIR}/results
  FILES_MATCHING PATTERN *.json)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
foreach(header cycle_clock.h error.h file_descriptor.h host_memory.h link.h message.h options.h
    owned.h region.h scheduler.h traits.h transport.h waiter.h gpu/gpu.h net/dialer.h net/gate.h
    net/socket.h)
  get_filename_component(folder psbench/transport/${header} DIRECTORY)
  install(FILES transport/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
endforeach()
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/psbench)
set_target_properties(psbench_transport PROPERTIES EXPORT_NAME transport)
install(TARGETS psbench_transport EXPORT targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT targets NAMESPACE psbench:: FILE psbench-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(psbench-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/psbench-config.cmake ${PROJECT_BINARY_DIR}/psbench-config-version.cmake
  DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The psbench project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "parameter-server benchmark for network and memory transports")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Measures how fast workers update sharded parameters, and checks every byte.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openssh-client, libfmt-dev")
include(CPack)
