#include "recipes/predict.h"

#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/prediction_file.h"
#include "data/images/folders.h"
#include "data/text_file.h"
#include "recipes/decisions.h"
#include "stretto/autograd/ops.h"
#include "stretto/base/fields.h"
#include "stretto/data/volumes.h"

namespace stretto::cli {
namespace {

// Writes NAME.overlay.png and the mask beside it, or NAME-2 and so on if that is taken.
Row write_pictures(const Run& run, const Prediction& prediction, const std::string& folder) {
  const std::string name = detail::stem_of(std::filesystem::path(prediction.input).filename());
  const std::vector<std::string> volumes = recipe::volumes_of(prediction.input);
  const char* mask_ending = volumes.empty() ? ".mask.png" : ".mask.nii";
  std::string stem = folder + "/" + name;
  for (int number = 2;
       detail::is_present(stem + ".overlay.png") || detail::is_present(stem + mask_ending);
       ++number)
    stem = formatted("{}/{}-{}", folder, name, number);
  detail::make_folder(folder);
  data::write_png(stem + ".overlay.png", prediction.overlay);
  Row fields{{"overlay", stem + ".overlay.png"}, {"mask", stem + mask_ending}};
  const Tensor mask =
      run.mask_values.empty()
          ? prediction.mask + run.first_mask_value
          : tensor(run.mask_values)[prediction.mask.flatten()].view(prediction.mask.shape());
  const int64_t largest = run.mask_values.empty()
                              ? std::ssize(prediction.scores) - 1 + run.first_mask_value
                              : std::ranges::max(run.mask_values);
  if (!volumes.empty()) data::write_nifti_mask(stem + mask_ending, mask, volumes[0]);
  else if (largest <= 255) data::write_png(stem + mask_ending, mask.to(DType::u8).unsqueeze(0));
  else fields[1].second = nullptr;  // a byte can't hold the classes
  return fields;
}

std::string printed_line(const Run& run, const Prediction& prediction,
                         const PredictArguments& arguments) {
  const Row pictures =
      run.segments ? write_pictures(run, prediction,
                                    arguments.output.empty() ? "predictions" : arguments.output)
                   : Row();
  std::vector<std::string> numbers;
  for (std::size_t i = 0; run.embeds && i < prediction.scores.size(); ++i)
    numbers.push_back(formatted("{:.6g}", prediction.scores[i]));
  if (!arguments.json)
    return join(numbers, " ") +
           escaped_controls(run.segments ? std::get<std::string>(pictures[0].second)
                                         : prediction.label) +
           "\t" + escaped_controls(prediction.input, "\t") + "\n";
  Row fields{
      {"input", prediction.input}, {"label", prediction.label}, {"scores", prediction.scores}};
  if (run.class_names.empty() && !run.embeds) fields[1].second = prediction.scores[0];
  fields.insert(fields.end(), pictures.begin(), pictures.end());
  std::string line = json_line(fields);
  return run.tags_words ? line.insert(line.size() - 2, tags_as_json(prediction)) : line;
}

void follow_flags(const PredictArguments& arguments, Run& run) {
  if (!arguments.threshold.empty()) {
    const Setting given{
        .kind = Setting::Kind::scalar, .text = arguments.threshold, .path = "--threshold"};
    if (run.segments || run.tags_words)
      given.refuse("left out, since this run has no class for each sample");
    run.threshold = recipe::threshold_of(given, run.class_names, run.is_multilabel);
  }
  if (!arguments.text.empty()) {
    const std::size_t own = run.table ? run.table->options.text.size() : 0;
    if (own == 0 || arguments.text.size() > (run.embeds || run.tags_words ? 1 : 2) ||
        arguments.text.size() < own)
      fail<ValueError>("--text must name {} column(s) for this run.", own);
    run.table->options.text = arguments.text;
  }
  if (arguments.hop > 0) {
    const double steps =
        run.sample_rate > 0 ? std::ceil(arguments.hop * static_cast<double>(run.sample_rate) - 1e-6)
                            : arguments.hop;
    if (steps != std::floor(steps))
      fail<ValueError>("--hop counts this run's rows, so it must be whole.");
    run.hop = static_cast<int64_t>(steps);
  }
  data::TableFormat* format = run.table ? &run.table->options.format : run.series_format.get();
  if (format == nullptr && (arguments.decimal != 0 || !arguments.date_order.empty()))
    fail<ValueError>("{} is for runs that were trained on a table.",
                     arguments.decimal != 0 ? "--decimal" : "--date-order");
  if (format != nullptr) format->decimal = arguments.decimal;
  if (format != nullptr && !arguments.date_order.empty())
    format->date_order =
        arguments.date_order == "dmy" ? data::DateOrder::day_first : data::DateOrder::month_first;
}

// For a model of images, standard input lists their paths.
std::vector<std::string> input_paths(const PredictArguments& arguments, const Run& run) {
  std::vector<std::string> paths;
  for (const std::string& given :
       arguments.files.empty() ? std::vector<std::string>{"-"} : arguments.files) {
    if (given != "-" || !run.images) paths.push_back(given == "-" ? "/dev/stdin" : given);
    else
      std::ranges::copy_if(detail::read_lines("/dev/stdin"), std::back_inserter(paths),
                           std::not_fn(&std::string::empty));
  }
  if (paths.empty()) fail<FileError>("standard input lists no images.");
  return paths;
}

}  // namespace

void predict(const recipe::Catalogue& catalogue, const PredictArguments& arguments) {
  const Device device = parse_device(arguments.device);
  apply_limits(arguments.limits, arguments.run, device);
  Run run = recipe::load_run(catalogue, arguments.run, device);
  follow_flags(arguments, run);
  if (run.segments && !arguments.format.empty())
    fail<ValueError>("--format is not for segmentation, which writes masks.");
  std::optional<PredictionFile> file;
  if (!run.segments && !(arguments.output.empty() && arguments.format.empty())) {
    if (arguments.json)
      fail<ValueError>(
          "--json prints, so it doesn't go with --output or --format. For a file, name a .jsonl "
          "one.");
    file.emplace(run, arguments.output, arguments.format);
    run.keeps_cells = true;
  }
  for (const std::string& path : input_paths(arguments, run)) {
    run.predict_in_parts(path, [&](const std::vector<Prediction>& predictions) {
      if (file) return file->add(predictions);
      std::string text;
      for (const Prediction& prediction : predictions)
        text += printed_line(run, prediction, arguments);
      print(text);
    });
  }
  if (file) file->commit();
}

}  // namespace stretto::cli
