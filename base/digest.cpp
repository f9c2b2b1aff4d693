#include "base/digest.h"

#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

#include <algorithm>

#include "base/files.h"
#include "base/format.h"

namespace stretto::detail {

std::string digest_of_files(const std::vector<std::string>& paths) {
  XXH64_state_t state;
  XXH64_reset(&state, 0);
  std::vector<char> block(1 << 18);
  for (const std::string& path : paths) {
    const InputFile file(path);
    for (std::int64_t offset = 0; offset < file.size(); offset += std::ssize(block)) {
      const std::int64_t bytes = std::min<std::int64_t>(std::ssize(block), file.size() - offset);
      file.read(offset, block.data(), bytes);
      XXH64_update(&state, block.data(), bytes);
    }
  }
  return formatted("xxh64:{:016x}", XXH64_digest(&state));
}

}  // namespace stretto::detail
