#include "recipes/predict.h"

#include "base/files.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "data/images/folders.h"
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
  const Tensor mask = prediction.mask + run.first_mask_value;
  if (!volumes.empty()) data::write_nifti_mask(stem + mask_ending, mask, volumes[0]);
  else if (std::ssize(prediction.scores) + run.first_mask_value <= 256)
    data::write_png(stem + mask_ending, mask.to(DType::u8).unsqueeze(0));
  else fields[1].second = nullptr;  // a byte can't hold the classes
  return fields;
}

void show(const Run& run, const Prediction& prediction, const PredictArguments& arguments) {
  const Row pictures = run.segments ? write_pictures(run, prediction, arguments.output) : Row();
  if (!arguments.json)
    return print((run.segments ? std::get<std::string>(pictures[0].second) : prediction.label) +
                 "\t" + prediction.input + "\n");
  Row fields{
      {"input", prediction.input}, {"label", prediction.label}, {"scores", prediction.scores}};
  if (run.class_names.empty()) fields[1].second = prediction.scores[0];
  fields.insert(fields.end(), pictures.begin(), pictures.end());
  print_fields(fields, true);
}

}  // namespace

void predict(const recipe::Catalogue& catalogue, const PredictArguments& arguments) {
  Run run = recipe::load_run(catalogue, arguments.run, parse_device(arguments.device));
  if (run.table) run.table->options.format.decimal = arguments.decimal;
  for (const std::string& path : arguments.files) {
    for (const std::string& sample : run.samples_in(path)) {
      for (const Prediction& prediction : run.predict(sample)) show(run, prediction, arguments);
    }
  }
}

}  // namespace stretto::cli
