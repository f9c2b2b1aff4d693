// Digests that tell files apart. They find accidents, and are no defence against forgery.
#pragma once

#include <string>
#include <vector>

namespace stretto::detail {

// "xxh64:" and the XXH64 of the files' bytes in order, in hexadecimal. Runs record these, so the
// algorithm must stay.
std::string digest_of_files(const std::vector<std::string>& paths);

}  // namespace stretto::detail
