#pragma once

#include "psbench/transport/transport.h"

namespace psbench::transport::shm {

const Transport& transport();

}  // namespace psbench::transport::shm
