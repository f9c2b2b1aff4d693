// An event file is a run of records: a length, its checksum, a protobuf Event, and its checksum.
#include <array>
#include <chrono>

#include "build_config.h"
#include "stretto/trainer/loggers.h"

#if STRETTO_HAS_PROTOZERO
#include <protozero/pbf_writer.hpp>
#endif

namespace stretto {

TensorBoardLogger::TensorBoardLogger(const std::string& folder)
    : FileLogger(folder + "/events.out.tfevents.stretto") {
  if (!is_available())
    throw ValueError(
        "this build writes no TensorBoard files. Install protozero, and build with "
        "-Dtensorboard=enabled.");
}

bool TensorBoardLogger::is_available() { return STRETTO_HAS_PROTOZERO != 0; }

#if STRETTO_HAS_PROTOZERO
namespace {

// Field numbers in TensorBoard's event.proto and summary.proto.
enum EventField : std::uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5 };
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

void TensorBoardLogger::log(const Scalars& record, const State& state) {
  if (is_empty())
    append(event_record(
        0, [](protozero::pbf_writer& event) { event.add_string(kFileVersion, "brain.Event:2"); }));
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
