#include "recipes/assessing.h"

#include "base/base64.h"
#include "base/files.h"
#include "build_config.h"
#include "data/images/image.h"
#include "data/text/utf8.h"
#include "recipes/continuing.h"
#include "recipes/decisions.h"
#include "stretto/autograd/ops.h"
#include "trainer/checkpoint/records.h"

namespace stretto::recipe {
namespace {

// What the model saw, stretched to the range of a byte, since its normalisation may be unknown.
std::string thumbnail(const Tensor& input) {
  constexpr int64_t kSide = 128;
  if (STRETTO_HAS_IMAGES == 0 || input.dim() != 3 || (input.size(0) != 1 && input.size(0) != 3))
    return "";
  Tensor image = input.to(DType::f32).unsqueeze(0);
  if (const int64_t longest = std::max(input.size(1), input.size(2)); longest > kSide)
    image = interpolate(image,
                        {std::max<int64_t>(input.size(1) * kSide / longest, 1),
                         std::max<int64_t>(input.size(2) * kSide / longest, 1)},
                        {.antialias = true});
  image = (image - min(image)) / clamp_min(max(image) - min(image), 1e-6) * 255;
  return detail::to_base64(
      detail::encode_png(detail::image_of("thumbnail", round(image[0]).to(DType::u8))));
}

std::string shortened(const std::string& text) {
  constexpr std::size_t kMostCharacters = 600;
  const std::u32string codes =
      detail::from_utf8(std::string_view(text).substr(0, 4 * kMostCharacters + 1));
  return codes.size() > kMostCharacters ? detail::to_utf8(codes.substr(0, kMostCharacters)) + "…"
                                        : text;
}

bool chose_its_weights(const Catalogue& catalogue, const std::string& folder,
                       const Setting& recipe) {
  const std::string path = folder + "/" + detail::kSummaryFile;
  const detail::Json summary =
      detail::is_present(path) ? detail::try_parse_json(detail::read_file(path)) : detail::Json();
  if (!summary.contains("best_of") || !(summary["best_of"] > 1)) return false;
  const Setting before = saved_recipe(catalogue, folder);
  const Setting* eval = recipe["data"].find("eval");
  return recipe["load_path"].first_difference(before["load_path"]) == nullptr &&
         (eval == nullptr || eval->first_difference(before["data"]["eval"]) == nullptr);
}

}  // namespace

Handle<detail::Judge> add_judge(Training& training) {
  const ModelContext& context = training.context;
  Handle<detail::Judge> judge = detail::Judge(
      context.class_names,
      threshold_of(training.recipe["threshold"], context.class_names, is_multilabel(context)));
  training.trainer.state().callbacks.emplace_back(judge);
  return judge;
}

std::optional<detail::Assessment> illustrated_assessment(const detail::Judge& judge,
                                                         const Training& training) {
  std::optional<detail::Assessment> result = judge.latest;
  if (result && !training.source.baseline.empty()) {
    result->baseline = training.source.baseline;
    result->baseline_answer = training.source.baseline_answer;
  }
  if (!result || result->mistakes.empty()) return result;
  std::vector<SamplePlace> places;
  for (const detail::Mistake& mistake : result->mistakes)
    places.push_back({mistake.sample, mistake.place});
  const std::vector<std::string> texts =
      training.source.describe ? training.source.describe(places) : std::vector<std::string>();
  const data::Dataset& samples = training.trainer.state().eval.at(0).loader.dataset();
  for (std::size_t i = 0; i < places.size(); ++i) {
    detail::Mistake& mistake = result->mistakes[i];
    mistake.text = i < texts.size() ? shortened(texts[i]) : formatted("sample {}", mistake.sample);
    if (training.context.input_shape.size() == 3)
      mistake.picture = thumbnail(samples.get({mistake.sample})["inputs"][0]);
  }
  return result;
}

detail::Assessment assess_run(const Catalogue& catalogue, const std::string& path,
                              const std::vector<std::string>& overrides) {
  Training run = prepare_evaluation(catalogue, path, overrides);
  const Handle<detail::Judge> judge = add_judge(run);
  const Scalars scores = run.trainer.eval();
  detail::Assessment result = illustrated_assessment(*judge, run).value_or(detail::Assessment());
  for (const auto& [name, value] : scores) result.scores[name.substr(name.find('/') + 1)] = value;
  if (chose_its_weights(catalogue, path, run.recipe)) result.caveat = kChosenCaveat;
  return result;
}

}  // namespace stretto::recipe
