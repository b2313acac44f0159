#include "peer.h"

namespace psbench::conformance {

PSBENCH_CONFORMANCE(TcpCopy, "tcp", {"tcp.send", "copy"});
PSBENCH_CONFORMANCE(TcpSplice, "tcp", {"tcp.send", "splice"});
PSBENCH_CONFORMANCE(TcpZeroCopy, "tcp", {"tcp.send", "zerocopy"});
PSBENCH_CONFORMANCE(TcpIpv6, "tcp", {"tcp.family", "ipv6"}, {"tcp.staging", "4099"});
PSBENCH_CONFORMANCE(Shm, "shm");

}  // namespace psbench::conformance
