#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace stretto::detail {

// Fills up to `bytes` bytes and returns how many; fewer only at the end of the file.
using ByteStream = std::function<std::int64_t(void* to, std::int64_t bytes)>;

// Reads a file from its start, unpacking it if it is gzipped. Damage throws FileError.
ByteStream open_stream(const std::string& path);
// The same for text, which has no header to say how long it is. So gzip's expansion is limited.
// It may also come from a pipe. Archives and other binary formats are refused by name.
ByteStream open_text_stream(const std::string& path);
// Whether it can be read only once.
bool is_pipe(const std::string& path);

}  // namespace stretto::detail
