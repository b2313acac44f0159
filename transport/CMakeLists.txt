psbench_component(transport
  host_memory.cpp options.cpp registry.cpp waiter.cpp
  credit/credit_link.cpp gpu/staging.cpp
  net/gate.cpp net/socket.cpp
  shm/mailbox.cpp shm/mapped_link.cpp shm/shm_transport.cpp
  tcp/senders.cpp tcp/tcp_link.cpp tcp/tcp_transport.cpp)
target_link_libraries(psbench_transport PUBLIC Threads::Threads PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
target_compile_features(psbench_transport PUBLIC cxx_std_20)

# Modules, each built only where its library is found.
add_subdirectory(ucx)
add_subdirectory(verbs)
