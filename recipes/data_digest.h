// For `DataSource::digest`. The digests don't depend on where the data lies.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace stretto::recipe {

std::string digest_of_data(const std::vector<std::string>& files);
// Of the chosen files below a folder, with their names. A file stands for itself.
std::string digest_of_folder(const std::string& folder,
                             const std::function<bool(const std::string& name)>& is_data);

}  // namespace stretto::recipe
