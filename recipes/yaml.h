// Settings to and from YAML.
#pragma once

#include "stretto/base/setting.h"

namespace stretto::recipe {

// `source` names the text in errors.
Setting parse_yaml(const std::string& text, const std::string& source);
std::string to_yaml(const Setting& setting);

}  // namespace stretto::recipe
