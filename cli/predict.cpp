#include "recipes/predict.h"

#include <algorithm>

#include "base/files.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "data/images/folders.h"
#include "data/text_file.h"
#include "stretto/autograd/ops.h"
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
  if (!arguments.json)
    return escaped_controls(run.segments ? std::get<std::string>(pictures[0].second)
                                         : prediction.label) +
           "\t" + escaped_controls(prediction.input, "\t") + "\n";
  Row fields{
      {"input", prediction.input}, {"label", prediction.label}, {"scores", prediction.scores}};
  if (run.class_names.empty()) fields[1].second = prediction.scores[0];
  fields.insert(fields.end(), pictures.begin(), pictures.end());
  return json_line(fields);
}

std::string csv_row(const Run& run, const Prediction& prediction) {
  const std::string probability =
      run.class_names.empty() ? "" : formatted("{:.6g},", std::ranges::max(prediction.scores));
  return csv_cell(prediction.label) + "," + probability + csv_cell(prediction.input) + "\n";
}

void check_csv_output(const PredictArguments& arguments) {
  if (!detail::lowercase(arguments.output).ends_with(".csv") || arguments.json)
    fail<ValueError>(
        "for this run, --output names a .csv file, and doesn't go with --json. To keep what is "
        "printed, redirect it with >.");
  if (detail::is_present(arguments.output))
    fail<ValueError>("'{}' exists already. Choose a new name, so that nothing is overwritten.",
                     arguments.output);
}

}  // namespace

void predict(const recipe::Catalogue& catalogue, const PredictArguments& arguments) {
  const Device device = parse_device(arguments.device);
  apply_limits(arguments.limits, arguments.run, device);
  Run run = recipe::load_run(catalogue, arguments.run, device);
  if (run.table) run.table->options.format.decimal = arguments.decimal;
  else if (arguments.decimal != 0)
    fail<ValueError>("--decimal is for runs that were trained on a table.");
  std::optional<detail::AtomicFile> file;
  if (!arguments.output.empty() && !run.segments) {
    check_csv_output(arguments);
    // Excel takes a file for UTF-8 only if it has the byte-order mark.
    file.emplace(arguments.output)
        .write(run.class_names.empty() ? "\uFEFFprediction,input\n"
                                       : "\uFEFFprediction,probability,input\n");
  }
  for (const std::string& path : arguments.files) {
    run.predict_in_parts(path, [&](const std::vector<Prediction>& predictions) {
      std::string text;
      for (const Prediction& prediction : predictions)
        text += file ? csv_row(run, prediction) : printed_line(run, prediction, arguments);
      if (file) file->write(text);
      else print(text);
    });
  }
  if (file) file->commit();
}

}  // namespace stretto::cli
