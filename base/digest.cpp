#include "base/digest.h"

#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

#include <algorithm>

#include "base/files.h"
#include "base/format.h"

namespace stretto::detail {

struct Digest::State {
  XXH64_state_t sums;
};

Digest::Digest() : state_(std::make_shared<State>()) { XXH64_reset(&state_->sums, 0); }

void Digest::add(std::string_view bytes) const {
  XXH64_update(&state_->sums, bytes.data(), bytes.size());
}

void Digest::add_file(const std::string& path) const {
  const InputFile file(path);
  std::string block;
  for (std::int64_t offset = 0; offset < file.size(); offset += std::ssize(block)) {
    block.resize(std::min<std::int64_t>(1 << 18, file.size() - offset));
    file.read(offset, block.data(), std::ssize(block));
    add(block);
  }
}

std::string Digest::text() const { return formatted("xxh64:{:016x}", XXH64_digest(&state_->sums)); }

std::string digest_of_files(const std::vector<std::string>& paths) {
  const Digest digest;
  for (const std::string& path : paths) digest.add_file(path);
  return digest.text();
}

}  // namespace stretto::detail
