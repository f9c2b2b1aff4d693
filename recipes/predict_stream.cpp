// Predicts each window of a stream of sound or of a sensor's rows, as soon as it is whole.
#include <array>

#include "base/format.h"
#include "recipes/predict.h"
#include "stretto/nn/stream.h"

namespace stretto::recipe {

void predict_stream(const Run& run, const std::string& path, const Run::Sink& sink) {
  if (!run.read_stream)
    fail<ValueError>("a hop is for runs that were trained on sound or on whole series.");
  const bool is_sound = run.sample_rate > 0;
  const auto position = [&](int64_t steps) {
    return is_sound ? formatted("{:.3f}",
                                static_cast<double>(steps) / static_cast<double>(run.sample_rate))
                    : std::to_string(steps);
  };
  const auto columns = std::make_shared<const std::vector<std::string>>(std::vector<std::string>{
      "file", is_sound ? "start_s" : "start_step", is_sound ? "end_s" : "end_step"});
  nn::SlidingWindow windows(run.module, run.window, run.hop);
  int64_t total = 0;
  run.read_stream(path, [&](const Tensor& steps) {
    total += steps.size(1);
    windows.push(steps, [&](const Tensor& outputs, int64_t end) {
      const std::vector<std::string> cells{path, position(end - run.window), position(end)};
      std::vector<Prediction> one =
          predictions_of(run, std::array{formatted("{} {}-{}", path, cells[1], cells[2])}, outputs);
      one[0].cells = cells;
      one[0].columns = columns;
      sink(one);
    });
  });
  if (total < run.window)
    fail<FileError>("'{}' ends at {}, before one window of {}. Predict it whole, without a hop.",
                    path, position(total), position(run.window));
}

}  // namespace stretto::recipe
