psbench_optional_module(verbs "libibverbs-dev and librdmacm-dev")

pkg_check_modules(rdma IMPORTED_TARGET libibverbs>=1.12 librdmacm)
if(rdma_FOUND)
  psbench_module(verbs modules
    cm_connection.cpp direct_connection.cpp failure.cpp nic.cpp port_choice.cpp ports.cpp queues.cpp
    verbs_link.cpp verbs_transport.cpp)
  target_link_libraries(psbench-verbs PRIVATE PkgConfig::rdma)
endif()
