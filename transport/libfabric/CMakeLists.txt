psbench_optional_module(libfabric libfabric-dev)

# PSBENCH_LIBFABRIC_ROOT picks another libfabric than the system's, such as /opt/amazon/efa.
set(PSBENCH_LIBFABRIC_ROOT "" CACHE PATH "Prefix of the libfabric to build against")
find_path(LIBFABRIC_INCLUDE_DIR rdma/fabric.h HINTS ${PSBENCH_LIBFABRIC_ROOT}/include NO_CACHE)
find_library(LIBFABRIC_LIBRARY fabric HINTS ${PSBENCH_LIBFABRIC_ROOT}/lib NO_CACHE)

if(LIBFABRIC_INCLUDE_DIR AND LIBFABRIC_LIBRARY)
  # A separate object library, so that tests can link it to a fake network that reorders messages.
  add_library(psbench_libfabric OBJECT
    domain.cpp libfabric_link.cpp libfabric_transport.cpp providers.cpp rdm_endpoint.cpp)
  target_include_directories(psbench_libfabric SYSTEM PUBLIC ${LIBFABRIC_INCLUDE_DIR})
  target_link_libraries(psbench_libfabric PUBLIC ${LIBFABRIC_LIBRARY} psbench_transport fmt::fmt)
  psbench_module(libfabric modules)
  target_link_libraries(psbench-libfabric PRIVATE psbench_libfabric)
endif()
