#pragma once

#include "psbench/transport/traits.h"

namespace psbench::transport::shm {

const Transport& transport();
Traits traits();

}  // namespace psbench::transport::shm
