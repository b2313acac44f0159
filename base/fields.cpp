#include "psbench/base/fields.h"

namespace psbench {

std::string_view take_field_name(std::string_view& names) {
  names.remove_prefix(names.find_first_not_of(", "));
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(name.size());
  return name.substr(0, name.find_last_not_of('_') + 1);
}

}  // namespace psbench
