// An event file is a run of records: a length, its checksum, a protobuf Event, and its checksum.
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>

#include "base/format.h"
#include "build_config.h"
#include "stretto/trainer/loggers.h"

#if STRETTO_HAS_PROTOZERO
#include <protozero/pbf_writer.hpp>
#endif

namespace stretto {

TensorBoardLogger::TensorBoardLogger(const std::string& folder) : FileLogger(""), folder_(folder) {
  if (!is_available())
    throw ValueError(
        "this build writes no TensorBoard files. Install protozero, and build with "
        "-Dtensorboard=enabled.");
}

bool TensorBoardLogger::is_available() { return STRETTO_HAS_PROTOZERO != 0; }

void TensorBoardLogger::on(Event event, State& state) {
  if (event == Event::after_load && is_resumed_) first_new_step_ = state.timestamp.batch + 1;
}

#if STRETTO_HAS_PROTOZERO
namespace {

// Field numbers in TensorBoard's event.proto and summary.proto.
enum EventField : std::uint8_t {
  kWallTime = 1,
  kStep = 2,
  kFileVersion = 3,
  kSummary = 5,
  kSessionLog = 7
};
enum SessionLogField : std::uint8_t { kStatus = 1 };
constexpr int kStatusStart = 1;
enum SummaryField : std::uint8_t { kValue = 1 };
enum ValueField : std::uint8_t { kTag = 1, kSimpleValue = 2 };

template <class Number>
std::string bytes_of(Number value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  return {bytes.begin(), bytes.end()};
}

// CRC-32C, rotated and offset as the format asks.
std::string with_checksum(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ (0x82F63B78U * (crc & 1U));
  }
  return bytes + bytes_of(std::uint32_t{std::rotr(~crc, 15) + 0xA282EAD8U});
}

template <class Fill>
std::string event_record(int64_t step, Fill fill) {
  std::string message;
  protozero::pbf_writer event(message);
  event.add_double(
      kWallTime,
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  event.add_int64(kStep, step);
  fill(event);
  return with_checksum(bytes_of(std::uint64_t{message.size()})) + with_checksum(message);
}

}  // namespace

// TensorBoard reads the files in the order of their names. At a session's start it drops what it
// has from that step on, though not at the first start that it sees.
void TensorBoardLogger::begin_file() {
  namespace fs = std::filesystem;
  const std::string prefix = folder_ + "/events.out.tfevents.";
  std::error_code absent;
  fs::rename(prefix + "stretto", prefix + "0.stretto", absent);  // the first release's only file
  const std::vector<fs::path> earlier(fs::directory_iterator(folder_, absent), {});
  for (const fs::path& file : earlier) {
    // A reader that is at a file which vanishes never moves on, so it is only emptied.
    if (!is_resumed_ && file.extension() == ".stretto") fs::resize_file(file, 0, absent);
  }
  const int64_t microseconds =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  switch_to(formatted("{}{}.{:06}.{}.stretto", prefix, microseconds / 1'000'000,
                      microseconds % 1'000'000, getpid()));
  append(event_record(
      0, [](protozero::pbf_writer& event) { event.add_string(kFileVersion, "brain.Event:2"); }));
  for (int start = 0; start < (earlier.empty() ? 1 : 2); ++start) {
    append(event_record(first_new_step_, [](protozero::pbf_writer& event) {
      protozero::pbf_writer(event, kSessionLog).add_enum(kStatus, kStatusStart);
    }));
  }
}

void TensorBoardLogger::log(const Scalars& record, const State& state) {
  if (!std::exchange(has_begun_, true)) begin_file();
  append(event_record(state.timestamp.batch, [&](protozero::pbf_writer& event) {
    protozero::pbf_writer summary(event, kSummary);
    for (const auto& [tag, number] : record) {
      protozero::pbf_writer value(summary, kValue);
      value.add_string(kTag, tag);
      value.add_float(kSimpleValue, static_cast<float>(number));
    }
  }));
}
#else
void TensorBoardLogger::log(const Scalars& /*record*/, const State& /*state*/) {}  // none can exist
#endif

}  // namespace stretto
