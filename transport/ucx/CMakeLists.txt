psbench_optional_module(ucx libucx-dev)

# PSBENCH_UCX_ROOT picks another UCX than the system's, such as a conda environment's.
set(PSBENCH_UCX_ROOT "" CACHE PATH "Prefix of the UCX to build against")
find_path(UCX_INCLUDE_DIR ucp/api/ucp.h HINTS ${PSBENCH_UCX_ROOT}/include NO_CACHE)
find_library(UCP_LIBRARY ucp HINTS ${PSBENCH_UCX_ROOT}/lib NO_CACHE)
find_library(UCS_LIBRARY ucs HINTS ${PSBENCH_UCX_ROOT}/lib NO_CACHE)

if(UCX_INCLUDE_DIR AND UCP_LIBRARY AND UCS_LIBRARY)
  psbench_module(ucx modules context.cpp environment.cpp receive_queue.cpp send_queue.cpp
    ucx_link.cpp ucx_transport.cpp worker.cpp)
  target_include_directories(psbench-ucx SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
  target_link_libraries(psbench-ucx PRIVATE ${UCP_LIBRARY} ${UCS_LIBRARY})
endif()
