#pragma once

#include "psbench/transport/transport.h"

namespace psbench::transport::tcp {

const Transport& transport();

}  // namespace psbench::transport::tcp
