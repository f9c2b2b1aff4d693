// Memory from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stretto::detail {

constexpr std::int64_t kHugePage = std::int64_t{1} << 21;

// Addresses with no memory behind them yet, or null.
std::byte* reserve_addresses(std::int64_t bytes);
// Puts memory behind some of them. False if the system refuses.
bool commit_pages(std::byte* start, std::int64_t bytes);
// Lets the system take the whole pages in this range back. They stay usable.
void discard_pages(std::byte* start, std::int64_t bytes);
// The same for a file's mapping, from its start. Pages are read again if they are used, so anything
// that was written to them is lost.
void drop_mapped_pages(std::byte* start, std::int64_t bytes);
void release_addresses(std::byte* start, std::int64_t bytes);

}  // namespace stretto::detail
