#include <cstdio>

#include "base/format.h"
#include "tests/cuda/measure/measure.h"

namespace stretto::measure {
namespace {

constexpr const char* kUsage = R"(give one of these:
  device
  cudnn-device
  rates SIDE
  attention BATCH LENGTH
  generate WORKLOAD TOKENS
  loader|gradients|trace WORKLOAD BATCH LENGTH STEPS   (LENGTH is 0 for images))";

void dispatch(const std::vector<std::string>& words) {
  const auto is = [&](const char* command, std::size_t arguments) {
    return words.size() == arguments + 1 && words[0] == command;
  };
  const auto number = [&](std::size_t index, int64_t least = 1) -> int64_t {
    char* end = nullptr;
    const int64_t value = std::strtoll(words[index].c_str(), &end, 10);
    if (*end != '\0' || value < least)
      fail<ValueError>("'{}' is not a whole number of at least {}.", words[index], least);
    return value;
  };
  const auto job = [&] { return Job{words[1], number(2), number(3, 0), number(4)}; };
  if (is("device", 0)) describe_device();
  else if (is("cudnn-device", 0)) serialize_cudnn_device();
  else if (is("rates", 1)) rates(number(1));
  else if (is("attention", 2)) attention_time(number(1), number(2));
  else if (is("generate", 2)) generation_rate(words[1], number(2));
  else if (is("loader", 4)) loader_step_time(job());
  else if (is("gradients", 4)) compare_gradients(job());
  else if (is("trace", 4)) trace_kernels(job());
  else throw ValueError(kUsage);
}

}  // namespace
}  // namespace stretto::measure

int main(int argc, char** argv) {
  try {
    stretto::synchronize(stretto::measure::kGpu);  // if there is no GPU, this says why
    stretto::measure::dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
