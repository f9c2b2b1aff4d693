#include "trainer/checkpoint/checkpoint.h"

#include <algorithm>
#include <filesystem>

#include "base/format.h"
#include "base/json.h"
#include "nn/models/class_head.h"
#include "stretto/autograd/ops.h"
#include "stretto/tensor/safetensors.h"
#include "tensor/impl.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/learned.h"
#include "trainer/checkpoint/run_folder.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMetadataKey = "stretto_checkpoint";
constexpr std::string_view kExtension = ".safetensors";

// Calls `visit(name, field)` for each plain number that a resumed run needs.
template <class SomeState, class Visit>
void for_each_number(SomeState& state, Visit visit) {
  visit("epoch", state.timestamp.epoch);
  visit("batch", state.timestamp.batch);
  visit("sample", state.timestamp.sample);
  visit("token", state.timestamp.token);
  visit("trained_sample", state.timestamp.trained_sample);
  visit("trained_token", state.timestamp.trained_token);
  visit("batch_in_epoch", state.timestamp.batch_in_epoch);
  visit("train_seconds", state.timestamp.train_seconds);
  visit("wall_seconds", state.timestamp.wall_seconds);
  visit("data_seconds", state.timestamp.data_seconds);
  visit("communication_seconds", state.timestamp.communication_seconds);
  visit("seed", state.seed);
  visit("loss_scale", state.loss_scale.factor);
  visit("loss_scale_clean_steps", state.loss_scale.clean_steps);
  visit("auto_train_microbatch", state.auto_train_microbatch);
  visit("auto_eval_microbatch", state.auto_eval_microbatch);
  visit("evaluated_batch", state.evaluated_batch);
  visit("stop_requested", state.stop_requested);
}

// Calls `visit(prefix, listener)`. Two of one class are numbered in their order.
template <class Visit>
void for_each_listener(const State& state, bool with_loggers, Visit visit) {
  std::map<std::string, int> seen;
  const auto visit_one = [&](Callback& listener) {
    visit(formatted("callbacks/{}/{}/", listener.name(), seen[listener.name()]++), listener);
  };
  for (const Handle<Algorithm>& algorithm : state.algorithms) visit_one(*algorithm);
  for (const Handle<Callback>& callback : state.callbacks) visit_one(*callback);
  if (!with_loggers) return;
  for (const Handle<Logger>& logger : state.loggers) visit_one(*logger);
  if (Checkpointer* checkpointer = checkpointer_of(state)) visit_one(*checkpointer);
}

// What belongs to a phase's own optimizer is saved as "PHASE:NAME".
std::string name_in_phase(const std::string& phase, const std::string& name) {
  return phase.empty() ? name : phase + ":" + name;
}

std::string buffers_prefix(const std::string& parameter) { return "optimizer/" + parameter + "/"; }

// Calls `visit(name, group, state)`. A parameter goes by its path in the model as that now is.
template <class Visit>
void for_each_trained(const State& state, Visit visit) {
  std::map<const void*, std::string> paths;
  for (const Parameter& parameter : state.model.module.parameters())
    paths[&parameter.impl()] = parameter.path();
  for (const auto& [phase, optimizer] : state.optimizers()) {
    int outsiders = 0;
    for (optim::ParameterGroup& group : optimizer.groups()) {
      for (optim::ParameterState& part : group.states) {
        const auto path = paths.find(&part.parameter.impl());
        const std::string name =
            path != paths.end() ? path->second : formatted("outside the model {}", outsiders++);
        visit(name_in_phase(phase, name), group, part);
      }
    }
  }
}

void put(NamedTensors& all, const std::string& prefix, const NamedTensors& part) {
  for (const auto& [name, values] : part) all[prefix + name] = values;
}

NamedTensors take(const NamedTensors& all, const std::string& prefix) {
  NamedTensors part;
  for (auto entry = all.lower_bound(prefix); entry != all.end() && entry->first.starts_with(prefix);
       ++entry)
    part[entry->first.substr(prefix.size())] = entry->second;
  return part;
}

// So that nothing stays in the file's mapping.
NamedTensors copies(NamedTensors tensors) {
  for (auto& [name, values] : tensors) values = values.clone();
  return tensors;
}

// Writing the same values over mapped weights would make a private copy of each page.
void load_weights(const nn::Module& module, NamedTensors weights) {
  for (const auto& [name, own] : module.state_dict()) {
    if (own.impl().storage->lender && own.device() == Device::cpu() && weights.contains(name) &&
        equal(own, weights.at(name)))
      weights.erase(name);
  }
  module.load_state_dict(weights, false);
}

// JSON has no NaN, and writes null in its place.
Scalars scalars_of(const Json& object) {
  Scalars values;
  for (const auto& [name, value] : object.items())
    values[name] = value.is_null() ? NAN : value.get<double>();
  return values;
}

// What decides which samples a position in an epoch stands for.
Json data_order(const State& state) {
  const data::LoaderOptions& options = state.train.options();
  return {{"samples", state.train.dataset().size()},
          {"batch_size", options.batch_size},
          {"shuffle", options.shuffle}};
}

void check_resumable(const State& state, const Json& saved,
                     const std::vector<std::string>& classes) {
  std::vector<std::string> differences;
  const std::vector<std::string>& own = state.train.dataset().class_names();
  if (!classes.empty() && !own.empty() && classes != own)
    differences.push_back(
        formatted("its classes are {}, and the data's {}", some_of(classes), some_of(own)));
  const Json& parameters = saved.at("parameters");
  for_each_trained(state, [&](const std::string& name, const optim::ParameterGroup& group,
                              const optim::ParameterState& /*part*/) {
    const auto rule =
        parameters.contains(name) ? parameters[name].at("rule").get<std::string>() : "nothing";
    if (rule != group.rule->name && differences.size() < 4)
      differences.push_back(
          formatted("{} was trained by {}, and now by {}", name, rule, group.rule->name));
  });
  if (state.train.size() > 0 && saved.at("batch_in_epoch") != 0 &&
      saved.at("data") != data_order(state)) {
    differences.push_back(formatted("it stopped inside an epoch of {}, and the data is now {}",
                                    dump_json(saved.at("data")), dump_json(data_order(state))));
  }
  if (!differences.empty())
    fail<ValueError>(
        "this run can't go on from it: {}. Use the same settings, or set load_weights_only.",
        join(differences, "; "));
}

Precision precision_named(const std::string& name) {
  using enum Precision;
  for (const Precision precision : {fp32, amp_bf16, amp_fp16, amp_int12, automatic}) {
    if (to_string(precision) == name) return precision;
  }
  fail<ValueError>("it was trained in the unknown precision '{}'. Set precision to one of ours.",
                   name);
}

void restore_run(State& state, const Json& saved, const NamedTensors& tensors, bool with_loggers) {
  for_each_number(state, [&](const char* name, auto& field) { saved.at(name).get_to(field); });
  if (state.timestamp.epoch < 0 || state.timestamp.batch < 0 || state.timestamp.batch_in_epoch < 0)
    fail<ValueError>("its timestamp is negative.");
  // A checkpoint that names none is from a release whose recipes all ran in fp32.
  if (state.chooses_precision) state.precision = precision_named(saved.value("precision", "fp32"));
  state.train_metrics = scalars_of(saved.at("train_metrics"));
  state.eval_metrics = scalars_of(saved.at("eval_metrics"));
  for_each_trained(state, [&](const std::string& name, optim::ParameterGroup& group,
                              optim::ParameterState& part) {
    const Json& settings = saved.at("parameters").at(name);
    settings.at("step").get_to(part.step);
    settings.at("initial_lr").get_to(group.initial_lr);
    settings.at("weight_decay").get_to(group.weight_decay);
    part.buffers = copies(take(tensors, buffers_prefix(name)));
  });
  for (const auto& [phase, optimizer] : state.optimizers())
    saved.at(name_in_phase(phase, "optimizer_steps")).get_to(optimizer.step_count());
  for_each_listener(state, with_loggers, [&](const std::string& prefix, Callback& listener) {
    if (const NamedTensors own = take(tensors, prefix); !own.empty())
      listener.load_state_dict(copies(own));
  });
  state.team->strategy->restore_state(state, tensors);
}

struct Contents {
  NamedTensors tensors;
  Metadata metadata;
};

// `path` names it in errors.
void restore_from(State& state, const Contents& contents, const std::string& path,
                  Restore restore) {
  const auto& [tensors, metadata] = contents;
  try {
    const bool is_checkpoint = metadata.contains(kMetadataKey);
    const Json saved = is_checkpoint ? parse_json(metadata.at(kMetadataKey)) : Json::object();
    if (const int version = saved.value("format_version", 0); version > kCheckpointFormatVersion) {
      fail<ValueError>(
          "it has format version {}, and this Stretto reads up to {}. Use a later release.",
          version, kCheckpointFormatVersion);
    }
    const bool weights_only = restore == Restore::weights;
    if (!weights_only && !saved.contains("batch"))
      fail<ValueError>(
          "it holds only weights. Set load_weights_only to start a new run from them.");
    NamedTensors weights = is_checkpoint ? take(tensors, "model/") : tensors;
    const std::vector<Parameter> before = state.model.module.parameters();
    nn::replay_surgery(state.model.module, metadata, state.surgeries);
    for (const auto& [phase, optimizer] : state.optimizers())
      optimizer.follow(before, state.model.module.parameters());
    const std::vector<std::string> classes = learned_in(metadata, path).class_names;
    const std::vector<std::string>& own = state.train.dataset().class_names();
    if (weights_only && classes.size() != own.size())
      models::detail::resize_head(weights, state.model.module, classes, own);
    NamedTensors whole = left_out_of(state, weights, metadata);
    whole.insert(weights.begin(), weights.end());
    state.model.module.check_state_dict(whole);
    if (!weights_only) check_resumable(state, saved, classes);
    load_weights(state.model.module, weights);
    if (weights_only && classes.size() == own.size())
      models::detail::match_classes(state.model.module, classes, own, path, state.seed);
    if (!weights_only) restore_run(state, saved, tensors, restore == Restore::run_and_logs);
  } catch (const Json::exception& error) {
    fail<FileError>("the checkpoint '{}' is damaged: {}", path, error.what());
  } catch (const InputError& error) {
    fail<FileError>("cannot load '{}': {}", path, error.what());
  }
}

void restore_from(State& state, const std::string& path, Restore restore) {
  Contents contents;
  contents.tensors = map_safetensors(path, &contents.metadata);
  restore_from(state, contents, path, restore);
}

// Only rank 0 gets them.
std::optional<Contents> contents_of(const State& state, bool weights_only) {
  const NamedTensors gathered =
      weights_only ? NamedTensors() : state.team->strategy->gather_state(state);
  if (state.parallel.world.rank() > 0) return std::nullopt;
  NamedTensors tensors;
  NamedTensors weights = state.model.module.state_dict();
  Metadata metadata = nn::surgery_metadata(state.model.module);
  Json saved{{"format_version", leave_out_base(state, weights, metadata) ? 2 : 1}};
  put(tensors, "model/", weights);
  if (!weights_only) {
    for_each_number(state, [&](const char* name, const auto& field) { saved[name] = field; });
    saved.update({{"train_metrics", state.train_metrics},
                  {"eval_metrics", state.eval_metrics},
                  {"data", data_order(state)},
                  {"precision", to_string(state.precision)},
                  {"parameters", Json::object()},
                  {"optimizer_steps", 0}});
    for (const auto& [phase, optimizer] : state.optimizers())
      saved[name_in_phase(phase, "optimizer_steps")] = optimizer.step_count();
    for_each_trained(state, [&](const std::string& name, const optim::ParameterGroup& group,
                                const optim::ParameterState& part) {
      saved["parameters"][name] = {{"rule", group.rule->name},
                                   {"step", part.step},
                                   {"initial_lr", group.initial_lr},
                                   {"weight_decay", group.weight_decay}};
      put(tensors, buffers_prefix(name), part.buffers);
    });
    for_each_listener(state, true, [&](const std::string& prefix, const Callback& listener) {
      put(tensors, prefix, listener.state_dict());
    });
    put(tensors, "", gathered);
  }
  metadata[kMetadataKey] = dump_json(saved);
  record_learned(state, metadata);
  request_checksum(metadata);
  return Contents{tensors, metadata};
}

}  // namespace

void save_checkpoint(const State& state, const std::string& path, bool weights_only) {
  if (const auto contents = contents_of(state, weights_only))
    save_safetensors(path, contents->tensors, contents->metadata);
}

std::string encode_checkpoint(const State& state, bool weights_only) {
  const auto contents = contents_of(state, weights_only);
  return contents ? encode_safetensors(contents->tensors, contents->metadata) : "";
}

void decode_checkpoint(State& state, std::string_view bytes, const char* source, Restore restore) {
  Contents contents;
  contents.tensors = decode_safetensors(bytes, &contents.metadata);
  restore_from(state, contents, source, restore);
}

NamedTensors under_checkpoint_keys(const State& state, const OptimizerBuffers& buffers) {
  NamedTensors tensors;
  for_each_trained(state, [&](const std::string& name, const optim::ParameterGroup& /*group*/,
                              const optim::ParameterState& part) {
    if (buffers.contains(&part)) put(tensors, buffers_prefix(name), buffers.at(&part));
  });
  return tensors;
}

void load_checkpoint(State& state, const std::string& path, Restore restore) {
  restore_from(state, file_to_load(path, restore), restore);
}

NamedTensors weights_to_evaluate(const std::string& path, Metadata& metadata) {
  NamedTensors tensors = map_safetensors(file_to_load(path, Restore::weights), &metadata);
  if (!metadata.contains(kMetadataKey)) return tensors;
  NamedTensors weights = take(tensors, "model/");
  for (const auto& [name, average] : take(tensors, "callbacks/EMA/0/")) {
    if (weights.contains(name)) weights[name] = average;
  }
  return weights;
}

std::string file_to_load(const std::string& path, Restore restore) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) return path;
  const fs::path final_weights = fs::path(path) / kWeightsFile;
  if (std::error_code unreadable;
      restore == Restore::weights && fs::exists(final_weights, unreadable))
    return final_weights;
  const std::vector<std::string> checkpoints = list_checkpoints(path);
  if (checkpoints.empty())
    fail<FileError>("'{}' has no checkpoints. Give a run's folder, or one of its checkpoint files.",
                    path);
  return checkpoints.back();
}

std::string checkpoint_path(const std::string& run_folder, const Timestamp& timestamp) {
  return fs::path(run_folder) / kCheckpointsFolder /
         formatted("ep{}-ba{}{}", timestamp.epoch, timestamp.batch, kExtension);
}

std::vector<std::string> list_checkpoints(const std::string& run_folder) {
  std::map<std::pair<int64_t, int64_t>, std::string> by_time;
  std::error_code absent;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(fs::path(run_folder) / kCheckpointsFolder, absent)) {
    const std::string name = entry.path().filename();
    const auto number_after = [&](std::string_view mark) {
      return std::strtoll(name.c_str() + std::min(name.size(), name.find(mark) + mark.size()),
                          nullptr, 10);
    };
    const Timestamp time{.epoch = number_after("ep"), .batch = number_after("-ba")};
    if (entry.path() == checkpoint_path(run_folder, time))
      by_time[{time.batch, time.epoch}] = entry.path();
  }
  std::vector<std::string> paths;
  paths.reserve(by_time.size());
  for (const auto& [time, path] : by_time) paths.push_back(path);
  return paths;
}

}  // namespace stretto::detail

std::string stretto::checkpoint_to_bytes(const State& state) {
  return detail::encode_checkpoint(state, state.save_weights_only);
}

void stretto::resume_from_bytes(State& state, std::string_view bytes) {
  detail::decode_checkpoint(state, bytes, "the checkpointer's bytes",
                            detail::Restore::run_and_logs);
}
