#pragma once

#include <string>

namespace stretto::detail {

// The file appears only if it has this checksum.
void download_checked(const std::string& url, const std::string& path, const std::string& md5);
// Writes the plain files of a tar archive, gzipped or not, into one folder, without their paths.
void unpack_flat(const std::string& archive, const std::string& folder);

}  // namespace stretto::detail
