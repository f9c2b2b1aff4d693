// The cache's layout, for each model: blobs/ETAG holds a file, snapshots/COMMIT/NAME links to it,
// refs/REVISION holds a commit, and .no_exist/COMMIT/NAME marks a file that the hub lacks.
#include "stretto/data/hub.h"

#include <filesystem>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "data/download.h"
#include "data/environment.h"
#include "data/text_file.h"
#include "stretto/tensor/scope.h"
#include "tensor/weight_files.h"

namespace stretto::hub {
namespace {

namespace fs = std::filesystem;
using detail::environment;
using detail::is_plain_name;
using detail::is_present;

std::string stripped(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '\r' || letter == '\n'; });
  return std::string(detail::trimmed(text));
}

std::string setting_or(std::initializer_list<const char*> names, const std::string& fallback) {
  const std::string value = environment(names);
  if (value.starts_with("~/")) return environment({"HOME"}) + value.substr(1);
  return value.empty() ? fallback : value;
}

std::string home() { return setting_or({"HF_HOME"}, detail::user_cache_folder() + "/huggingface"); }

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = detail::lowercase(environment(names));
  return value.find_first_of("1ty") == 0 || value == "on";
}

bool is_offline() { return is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

std::string token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  const std::string file = setting_or({"HF_TOKEN_PATH"}, home() + "/token");
  const std::string given = stripped(environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  return given.empty() && is_present(file) ? stripped(detail::read_file(file)) : given;
}

// Such as main or refs/pr/1. It becomes part of a path.
bool is_revision(std::string_view name) {
  const std::size_t slash = name.find('/');
  return is_plain_name(name.substr(0, slash)) &&
         (slash == std::string_view::npos || is_revision(name.substr(slash + 1)));
}

std::string in_url(const std::string& revision) {
  std::string encoded;
  for (const char letter : revision) encoded += letter == '/' ? "%2F" : std::string(1, letter);
  return encoded;
}

// A header that becomes part of a path.
std::string name_in(const detail::Response& response, std::initializer_list<const char*> headers) {
  for (const char* header : headers) {
    const auto found = response.headers.find(header);
    std::string value = found != response.headers.end() ? found->second : "";
    if (value.starts_with("W/")) value.erase(0, 2);
    std::erase(value, '"');
    if (is_plain_name(value)) return value;
  }
  return "";
}

class Repository {
 public:
  explicit Repository(const std::string& name) : name_(name.substr(0, name.find('@'))) {
    revision_ = name_ == name ? "main" : name.substr(name_.size() + 1);
    const std::size_t slash = name_.find('/');
    const std::string owner = name_.substr(0, slash);
    const std::string model = name_.substr(slash + 1);
    if (!is_plain_name(owner) || !is_plain_name(model) || !is_revision(revision_))
      fail<FileError>(
          "there is no folder '{}', and it isn't a hub's name such as "
          "google-bert/bert-base-uncased.",
          name);
    cache_ = setting_or({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home() + "/hub");
    key_ = "models--" + (slash == std::string::npos ? model : owner + "--" + model);
    commit_ = is_present(root() / "refs" / revision_)
                  ? stripped(detail::read_file(root() / "refs" / revision_))
                  : revision_;
  }

  fs::path snapshot() const { return root() / "snapshots" / commit_; }
  bool holds(const std::string& file) const { return is_present(snapshot() / file); }

  // Whether the snapshot holds the file now. False if the hub has none.
  bool get(const std::string& file) {
    if (holds(file) || is_present(marker(file))) return holds(file);
    if (is_offline())
      fail<FileError>(
          "'{}' is not a folder here, and the cache in '{}' lacks its {}. Unset HF_HUB_OFFLINE to "
          "download it.",
          name_, cache_.string(), file);
    const fs::path locks = cache_ / ".locks" / key_;
    detail::make_folder((locks / file).parent_path());
    const detail::FileLock lock(locks / (file + ".lock"));
    return holds(file) || download(file, locks / (file + ".incomplete"));
  }

  // For a file that a model can do without, so that what the cache holds works with no network.
  void get_if_reachable(const std::string& file) {
    if (is_offline() || is_unreachable_) return;
    try {
      get(file);
    } catch (const Error& error) {
      is_unreachable_ = true;
      notify(formatted("Going on without any {} of {}: {}", file, name_, error.what()));
    }
  }

  void require(const std::string& file) {
    if (!get(file)) fail<FileError>("the hub's model '{}' has no {}.", name_, file);
  }

 private:
  fs::path root() const { return cache_ / key_; }
  fs::path marker(const std::string& file) const { return root() / ".no_exist" / commit_ / file; }

  // Once the commit is known it is asked for by name, so that all the files belong together.
  bool download(const std::string& file, const fs::path& temporary) {
    std::string endpoint = setting_or({"HF_ENDPOINT"}, "https://huggingface.co");
    while (endpoint.ends_with('/')) endpoint.pop_back();
    const std::string url =
        formatted("{}/{}/resolve/{}/{}", endpoint, name_, in_url(commit_), file);
    detail::Response response = detail::download(url, temporary, token());
    // Hugging Face's own client asks with HEAD, so some mirrors name the commit only there.
    if (response.status / 100 == 2 && name_in(response, {"x-repo-commit"}).empty()) {
      const detail::Response head = detail::download_headers(url, token());
      if (head.status == 200 && std::cmp_equal(head.size, fs::file_size(temporary)))
        response.headers = head.headers;
    }
    const std::string commit = name_in(response, {"x-repo-commit"});
    const std::string etag = name_in(response, {"x-linked-etag", "etag"});
    const std::string error = name_in(response, {"x-error-code"});
    if (error == "RevisionNotFound")
      fail<FileError>("the hub's model '{}' has no revision '{}'. Check the name after the @.",
                      name_, commit_);
    if (response.status / 100 == 2 && (commit.empty() || etag.empty())) {
      std::remove(temporary.c_str());
      fail<FileError>(
          "{} answered without a commit and an ETag, so that is not the hub's file. It may be a "
          "sign-in page: check the network, the proxy and HF_ENDPOINT.",
          url);
    }
    const bool is_absent =
        response.status == 404 &&
        (error.empty() ? !commit.empty() || is_present(snapshot()) : error == "EntryNotFound");
    if (response.status / 100 != 2 && !is_absent) {
      fail<FileError>(
          "'{}' is not a folder here, and {} answered {}. Check the name, and set HF_TOKEN if the "
          "model is private or gated.",
          name_, url, response.status);
    }
    if (!commit.empty() && commit != commit_) write(root() / "refs" / revision_, commit_ = commit);
    if (is_absent && !commit.empty()) write(marker(file), "");
    if (!is_absent) keep(file, temporary, etag);
    return !is_absent;
  }

  void keep(const std::string& file, const fs::path& temporary, const std::string& etag) const {
    const fs::path target = snapshot() / file;
    const fs::path blob = root() / "blobs" / etag;
    detail::make_folder(target.parent_path());
    detail::make_folder(blob.parent_path());
    std::error_code error;
    fs::remove(target, error);  // a link whose blob is gone
    fs::rename(temporary, blob, error);
    if (!error) fs::create_symlink(blob.lexically_relative(target.parent_path()), target, error);
    if (error && is_present(blob)) fs::rename(blob, target, error);  // where there are no links
    if (error) fail<WriteError>("cannot write '{}': {}.", target.string(), error.message());
    notify(formatted("Downloaded {} of {}.", file, name_));
  }

  static void write(const fs::path& path, const std::string& text) {
    detail::make_folder(path.parent_path());
    detail::write_file(path, text);
  }

  std::string name_;
  std::string revision_;
  std::string commit_;
  fs::path cache_;
  std::string key_;
  bool is_unreachable_ = false;
};

// Where the cache has enough in any form, the network is not asked for another.
void get_vocabulary(Repository& model) {
  const auto has_tokenizer = [](const auto& has) {
    return has("tokenizer.json") || has("vocab.txt") || (has("vocab.json") && has("merges.txt"));
  };
  if (has_tokenizer([&](const char* file) { return model.holds(file); }) ||
      model.get("tokenizer.json"))
    return;
  model.get("tokenizer_config.json");  // first, since a vocabulary would be used without it
  if (!has_tokenizer([&](const char* file) { return model.get(file); }))
    model.require("tokenizer.json");
}

void get_weights(Repository& model, const std::string& name) {
  if (model.holds(detail::kWholeWeights) ||
      (!model.holds(detail::kShardIndex) && model.get(detail::kWholeWeights)))
    return;
  if (!model.get(detail::kShardIndex))
    fail<FileError>("the hub's model '{}' has no {}. {}", name, detail::kWholeWeights,
                    detail::kPickleAdvice);
  for (const std::string& shard : detail::shard_names(model.snapshot() / detail::kShardIndex))
    model.require(shard);
}

// A model whose weights are in the cache is not asked whether it is an adapter.
void get_adapter(Repository& model) {
  if (model.holds(detail::kWholeWeights) || model.holds(detail::kShardIndex)) return;
  if (!model.holds(detail::kAdapterConfig) && (is_offline() || !model.get(detail::kAdapterConfig)))
    return;
  model.require(detail::kAdapterWeights);
  for (const char* file :
       {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"})
    model.get_if_reachable(file);
}

}  // namespace

std::string fetch(const std::string& name, Files files) {
  if (is_present(name)) return name;
  Repository model(name);
  if (files == Files::config) model.require("config.json");
  if (files == Files::tokenizer) {
    get_vocabulary(model);
    model.get_if_reachable("tokenizer_config.json");
    model.get_if_reachable("chat_template.jinja");
    // transformers reads these two only if the settings don't list the added tokens.
    const bool lists_tokens = model.holds("tokenizer_config.json") &&
                              detail::read_file(model.snapshot() / "tokenizer_config.json")
                                      .find("\"added_tokens_decoder\"") != std::string::npos;
    for (const char* older : {"added_tokens.json", "special_tokens_map.json"}) {
      if (!lists_tokens) model.get_if_reachable(older);
    }
  }
  if (files == Files::generation) model.get_if_reachable("generation_config.json");
  if (files == Files::preprocessor && !is_offline()) model.get("preprocessor_config.json");
  if (files == Files::weights) get_weights(model, name);
  if (files == Files::adapter) get_adapter(model);
  if (files == Files::pooling &&
      (model.holds("modules.json") || (!is_offline() && model.get("modules.json")))) {
    model.require("1_Pooling/config.json");
    model.get_if_reachable("sentence_bert_config.json");
  }
  return model.snapshot();
}

}  // namespace stretto::hub
