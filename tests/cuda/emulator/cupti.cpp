// A mock of CUPTI's activity API, written from its header. It reports each emulated launch as a
// kernel record, with the host's times.
#include <cupti_activity.h>

#include <cstring>

#include "tests/cuda/emulator/machine.h"

using stretto::emulator::machine;
using stretto::emulator::require;

namespace {

CUpti_BuffersCallbackRequestFunc request_buffer = nullptr;
CUpti_BuffersCallbackCompleteFunc complete_buffer = nullptr;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = "the mock refused it";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request;
  complete_buffer = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) machine().is_tracing = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(std::uint32_t /*flags*/) {
  if (request_buffer == nullptr) return CUPTI_ERROR_INVALID_OPERATION;
  std::uint8_t* buffer = nullptr;
  std::size_t size = 0;
  std::size_t most_records = 0;
  request_buffer(&buffer, &size, &most_records);
  std::size_t used = 0;
  for (const stretto::emulator::TracedLaunch& launch : machine().trace) {
    CUpti_ActivityKernel10 record{};
    record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    record.name = launch.name;
    record.start = launch.start_ns;
    record.end = launch.end_ns;
    require(used + sizeof record <= size, "the mock's records must fit in one buffer");
    std::memcpy(buffer + used, &record, sizeof record);
    used += sizeof record;
  }
  machine().trace.clear();
  complete_buffer(nullptr, 0, buffer, size, used);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t used,
                                       CUpti_Activity** record) {
  std::uint8_t* next = *record == nullptr ? buffer
                                          : reinterpret_cast<std::uint8_t*>(*record) +
                                                sizeof(CUpti_ActivityKernel10);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, std::uint32_t /*stream*/,
                                              std::size_t* dropped) {
  *dropped = 0;
  return CUPTI_SUCCESS;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
