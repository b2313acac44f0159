# It holds base's objects too, so that one installed library is all that a module needs.
psbench_component(transport USES base SOURCES $<TARGET_OBJECTS:psbench_base>
  cycle_clock.cpp host_memory.cpp message.cpp options.cpp rdma_ports.cpp registry.cpp
  scheduler.cpp waiter.cpp
  credit/credit_link.cpp gpu/staging.cpp
  net/gate.cpp net/route.cpp net/socket.cpp
  shm/mailbox.cpp shm/mapped_link.cpp shm/shm_transport.cpp shm/streaming_copy.cpp
  tcp/senders.cpp tcp/tcp_link.cpp tcp/tcp_transport.cpp)
target_link_libraries(psbench_transport PUBLIC Threads::Threads PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
target_compile_features(psbench_transport PUBLIC cxx_std_20)

file(GENERATE OUTPUT generated/optional_modules.inc
  CONTENT "$<TARGET_PROPERTY:psbench_transport,psbench_optional_modules>")
target_include_directories(psbench_transport PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# Modules, each built only where its library is found.
add_subdirectory(libfabric)
add_subdirectory(ucx)
add_subdirectory(verbs)
