#pragma once

#include "psbench/transport/traits.h"

namespace psbench::transport::tcp {

const Transport& transport();
Traits traits();

}  // namespace psbench::transport::tcp
