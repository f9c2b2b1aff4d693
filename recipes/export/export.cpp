#include "stretto/recipe/export.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "algorithms/peft_files.h"
#include "base/files.h"
#include "base/format.h"
#include "data/text_file.h"
#include "recipes/chat.h"
#include "recipes/entries/sentence_pooling.h"
#include "recipes/export/gguf.h"
#include "recipes/export/onnx.h"
#include "recipes/export/vision.h"
#include "recipes/pretrained_source.h"
#include "recipes/run.h"
#include "stretto/algorithms/peft.h"
#include "stretto/nn/pretrained.h"

namespace stretto::recipe {
namespace {

// An export is written in a folder of its own, on the destination's file system, and then moved.
class StagedExport {
 public:
  StagedExport(const std::string& path, bool is_folder)
      : target_(std::filesystem::absolute(path).lexically_normal()), is_folder_(is_folder) {
    if (!target_.has_filename() && !is_folder)
      fail<ValueError>(
          "'{}' names a folder, and GGUF or ONNX is one file. Name a file, such as model.gguf.",
          path);
    if (!target_.has_filename()) target_ = target_.parent_path();
    std::error_code unreadable;
    fills_folder_ = is_folder && std::filesystem::is_directory(target_, unreadable);
    if (fills_folder_ && !std::filesystem::is_empty(target_, unreadable))
      fail<ValueError>("'{}' is not empty. Name a new folder, so that nothing is overwritten.",
                       path);
    if (!fills_folder_) require_new(target_);
    staging_ = formatted("{}{}.partial-{}", target_.string(), fills_folder_ ? "/" : "", getpid());
  }
  StagedExport(const StagedExport&) = delete;
  StagedExport& operator=(const StagedExport&) = delete;
  ~StagedExport() {
    std::error_code ignored;
    std::filesystem::remove_all(staging_, ignored);
  }

  // Where to write the folder or the file.
  std::string begin() const {
    detail::make_folder(is_folder_ ? staging_ : staging_.parent_path());
    return staging_;
  }

  void commit() const {
    if (!fills_folder_) return move(staging_, target_);
    const std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(staging_),
                                                   {});
    for (const std::filesystem::path& file : files) move(file, target_ / file.filename());
  }

 private:
  static void require_new(const std::filesystem::path& path) {
    if (std::error_code absent;
        std::filesystem::exists(std::filesystem::symlink_status(path, absent)))
      fail<ValueError>("'{}' exists already. Choose a new name, so that nothing is overwritten.",
                       path.string());
  }

  static void move(const std::filesystem::path& from, const std::filesystem::path& to) {
    require_new(to);
    std::error_code error;
    std::filesystem::rename(from, to, error);
    if (error) fail<WriteError>("cannot write '{}': {}.", to.string(), error.message());
  }

  std::filesystem::path target_;
  std::filesystem::path staging_;
  bool is_folder_;
  bool fills_folder_ = false;
};

ExportFormat format_for(const std::string& path) {
  const std::string ending = detail::text_extension(path);
  for (const char* other : {".pt", ".pth", ".bin", ".h5", ".tflite", ".safetensors", ".zip"}) {
    if (ending == other)
      fail<ValueError>(
          "Stretto doesn't write {} files. Name a folder, or a file that ends in .onnx or .gguf.",
          other);
  }
  return ending == ".gguf"   ? ExportFormat::gguf
         : ending == ".onnx" ? ExportFormat::onnx
                             : ExportFormat::transformers;
}

// transformers cuts texts to model_max_length. A classifier's were cut so in training.
data::Tokenizer with_max_length(const TextSetup& text,
                                const std::optional<data::TableEncoder>& table) {
  Setting settings = text.tokenizer.settings();
  // It was trained on words that each follow a space.
  if (text.objective == TextSetup::Objective::tags)
    settings.entry("add_prefix_space").assign(to_setting(true));
  const Setting* given = settings.find("model_max_length");
  const bool is_cut = table && table->options.max_length > 0;
  if (!is_cut && given != nullptr && !given->is_null() &&
      given->real() <= static_cast<double>(text.positions))
    return text.tokenizer;
  settings.entry("model_max_length")
      .assign(to_setting(is_cut ? table->options.max_length : text.positions));
  return data::Tokenizer::from_json(text.tokenizer.to_json(), settings);
}

// One of a run's JSON files, or null if it has none.
Setting run_settings(const std::string& folder, const char* name) {
  const std::string path = folder + "/" + name;
  if (!detail::is_present(path)) return {};
  return Setting{.path = path}.naming_errors(
      [&] { return parse_json_setting(detail::read_file(path)); });
}

// PEFT needs a model that transformers loads, with exactly the weights that the run froze.
std::string adapter_base(const FinishedRun& run) {
  if (!detail::applied_lora(run.model.module))
    fail<ValueError>(
        "this run didn't use lora, so it has no adapter. Export it for transformers instead.");
  const Setting* pretrained = run.recipe["model"].find("pretrained");
  const std::string name = pretrained != nullptr ? pretrained->text : "";
  const bool is_published = !name.empty() && run.recipe["load_path"].is_null() &&
                            !detail::is_present(name + "/run.json") && !is_adapter(name);
  if (!is_published)
    fail<ValueError>(
        "this run's frozen weights come from {}, which PEFT can't load as a base model. Export it "
        "for transformers instead.",
        name.empty() || !run.recipe["load_path"].is_null() ? "no pretrained model"
                                                           : "'" + name + "'");
  const std::optional<BaseModel>& base = run.context.base_model;
  return base && !base->revision.empty() ? base->name + "@" + base->revision : name;
}

void write_gguf(const FinishedRun& run, const StagedExport& staged, Quantization format) {
  GgufFile file;
  add_gguf_model(file, run.model.module, format);
  if (!run.context.text) fail<ValueError>("GGUF needs a tokenizer, and this run has none.");
  add_gguf_tokenizer(file, run.context.text->tokenizer, models::origin_of(run.model.module).config,
                     run_settings(run.folder, kGenerationFile));
  file.write(staged.begin());
}

Setting source_config(const FinishedRun& run, bool is_multilabel) {
  Setting config = run.context.text ? parse_json_setting(run.context.text->config)
                                    : run_settings(run.folder, "config.json");
  std::erase_if(config.items, [](const Setting& item) { return item.key == "problem_type"; });
  if (is_multilabel)
    config.entry("problem_type").assign(to_setting(std::string("multi_label_classification")));
  return config;
}

void write_folder(const FinishedRun& run, const Run& opened, const StagedExport& staged,
                  ExportFormat format) {
  const nn::Module& model = run.model.module;
  if (format == ExportFormat::peft) {
    const std::string base = adapter_base(run);
    functional::save_adapter(model, staged.begin(), base);
  } else {
    functional::merge_lora(model);
    models::save_pretrained(model, staged.begin(), run.context.class_names,
                            source_config(run, opened.is_multilabel));
    if (opened.embeds)
      write_pooling(*model.as<models::Encoder>(), opened.table->options.max_length, staged.begin());
  }
  if (run.context.text) with_max_length(*run.context.text, opened.table).save(staged.begin());
  if (opened.images)
    detail::write_file(staged.begin() + "/preprocessor_config.json",
                       preprocessor_json(*opened.images));
  if (const std::string defaults = run.folder + "/" + kGenerationFile; detail::is_present(defaults))
    detail::write_file(staged.begin() + "/" + kGenerationFile, detail::read_file(defaults));
}

}  // namespace

void export_run(const Catalogue& catalogue, const std::string& folder, const std::string& path,
                const ExportOptions& options) {
  if (path.empty()) fail<ValueError>("an export needs a path to write to.");
  const ExportFormat format = options.format ? *options.format : format_for(path);
  if (format != ExportFormat::gguf && options.quantize != Quantization::none)
    fail<ValueError>(
        "only GGUF is quantised. Leave quantize out, or name a file that ends in .gguf.");
  const StagedExport staged(path, format != ExportFormat::gguf && format != ExportFormat::onnx);
  const FinishedRun run = open_model(catalogue, folder);
  const Run opened = as_run(catalogue, run);
  if (format == ExportFormat::gguf) {
    write_gguf(run, staged, options.quantize);
  } else if (format == ExportFormat::onnx) {
    functional::merge_lora(run.model.module);
    write_onnx(run, opened, staged.begin());
  } else if (is_known_to_timm(run.model.module) && format != ExportFormat::peft) {
    functional::merge_lora(run.model.module);
    write_conv_net(run, opened, staged.begin(), options.format);
  } else if (format == ExportFormat::timm) {
    fail<ValueError>("only an ImageNet ResNet or an EfficientNet can be exported for timm.");
  } else {
    write_folder(run, opened, staged, format);
  }
  staged.commit();
}

}  // namespace stretto::recipe
