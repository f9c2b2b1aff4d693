// Runs one operation through cuDNN's backend (graph) API, in four stages:
//
//   graph_of        describes the tensors and the operation
//   engine_configs  asks cuDNN's heuristics for engines, which are its kernels, the best first
//   find_plan       takes the first that meets our rules on precision and determinism
//   execute         binds the pointers and a workspace to that plan, and launches it
//
// Finding a plan is slow, so plans are cached by shapes, strides, types and alignments. One whose
// workspace doesn't fit in memory is replaced by a leaner one.
#include "kernels/cuda/cudnn_graph.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

#include <set>
#include <utility>
#include "base/format.h"
#include "kernels/cuda/runtime.h"

namespace stretto::kernels::cuda::cudnn {
namespace {

constexpr std::uint32_t kFullAlignment = 32;
constexpr int64_t kMostWorkspace = int64_t{1} << 30;
constexpr std::size_t kMostCached = 1024;
constexpr std::size_t kOldestVersion = 91200;  // the first for CUDA 13

void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail<DeviceError>("cuDNN failed in {}: {}.", call, cudnnGetErrorString(status));
}

// Copies share the descriptor, and it keeps alive those that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t kind) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(kind, &made), "making a descriptor");
    handle_.reset(made, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const {
    return static_cast<cudnnBackendDescriptor_t>(handle_.get());
  }

  template <class T>
  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
           const std::vector<T>& values) {
    is_valid_ = is_valid_ && cudnnBackendSetAttribute(get(), name, type, std::ssize(values),
                                                      values.data()) == CUDNN_STATUS_SUCCESS;
  }
  void set(cudnnBackendAttributeName_t name, const std::vector<int64_t>& values) {
    set(name, CUDNN_TYPE_INT64, values);
  }
  void set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    is_valid_ = is_valid_ && part.is_valid_;
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{part.get()});
    keep(part);
  }
  void keep(const Descriptor& part) { parts_.push_back(part); }

  // False if it, or a part of it, was refused.
  bool finalize() {
    return is_valid_ = is_valid_ && cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS;
  }

  // Returns how many values there are, or -1.
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
               void* values) const {
    int64_t count = 0;
    return cudnnBackendGetAttribute(get(), name, type, most, &count, values) == CUDNN_STATUS_SUCCESS
               ? count
               : -1;
  }

 private:
  std::vector<Descriptor> parts_;  // destroyed after the handle
  std::shared_ptr<void> handle_;
  bool is_valid_ = true;
};

cudnnDataType_t type_of(DType dtype) {
  return dtype == DType::f32    ? CUDNN_DATA_FLOAT
         : dtype == DType::bf16 ? CUDNN_DATA_BFLOAT16
                                : CUDNN_DATA_HALF;
}

int64_t alignment(const Argument& argument) {
  return alignment_of(argument.values.data, kFullAlignment);
}

Descriptor describe(const Argument& argument, int64_t id) {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             std::vector{type_of(argument.values.dtype)});
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS,
             std::vector(argument.sizes.begin(), argument.sizes.end()));
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES,
             std::vector(argument.strides.begin(), argument.strides.end()));
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, std::vector{id});
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, std::vector{alignment(argument)});
  tensor.finalize();
  return tensor;
}

Descriptor describe(const Convolution& c) {
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT});
  window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
             std::vector{CUDNN_CROSS_CORRELATION});
  window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::vector<int64_t>{2});
  window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, std::vector{c.rows.padding, c.columns.padding});
  window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, std::vector{c.rows.padding, c.columns.padding});
  window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, std::vector{c.rows.dilation, c.columns.dilation});
  window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, std::vector{c.rows.stride, c.columns.stride});
  window.finalize();
  return window;
}

// An argument's id is its place in the list, from 1.
std::optional<Descriptor> graph_of(const Operation& operation, cudnnHandle_t handle) {
  Descriptor node(operation.kind);
  int64_t id = 0;
  for (const Argument& argument : operation.arguments)
    node.set(argument.role, describe(argument, ++id));
  const Convolution& c = operation.convolution;
  node.set(c.role, describe(c));
  node.set(c.alpha_role, CUDNN_TYPE_FLOAT, std::vector{1.0F});
  node.set(c.beta_role, CUDNN_TYPE_FLOAT, std::vector{0.0F});
  node.finalize();
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, node);
  if (handle != nullptr)
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle});
  return graph.finalize() ? std::optional(graph) : std::nullopt;
}

// The GPU to plan for: the one behind a handle, or else one that is only described.
struct PlanTarget {
  cudnnHandle_t handle;
  std::optional<Descriptor> described;
};

// The best first.
std::vector<Descriptor> engine_configs(const PlanTarget& target, const Descriptor& graph,
                                       cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, std::vector{mode});
  if (target.described) heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.described);
  const int64_t most =
      heuristic.finalize()
          ? heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr)
          : 0;
  std::vector<Descriptor> configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(configs) < most) {
    handles.push_back(configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get());
    configs.back().keep(heuristic);
  }
  if (configs.empty()) return configs;
  const int64_t count = heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                       most, handles.data());
  configs.erase(configs.begin() + std::clamp<int64_t>(count, 0, most), configs.end());
  return configs;
}

using Notes = std::set<cudnnBackendNumericalNote_t>;

std::optional<Notes> notes_of(const Descriptor& config) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  if (config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle) < 0)
    return std::nullopt;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const int64_t count = engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    notes.size(), notes.data());
  if (count < 0) return std::nullopt;
  return Notes(notes.begin(), notes.begin() + std::min(count, std::ssize(notes)));
}

// Sums must stay in f32. On f32, tensor cores mean TF32.
bool is_allowed(const Context& context, DType dtype, const Notes& notes) {
  return !notes.contains(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         !notes.contains(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
         !(notes.contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && context.deterministic) &&
         !(notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) && dtype == DType::f32 &&
           !context.tf32);
}

struct Plan {
  Descriptor descriptor{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  Choice choice{};
};

std::optional<Plan> find_plan(const Context& context, const PlanTarget& target,
                              const Operation& operation, int64_t most_workspace) {
  const std::optional<Descriptor> graph = graph_of(operation, target.handle);
  if (!graph) return std::nullopt;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& config : engine_configs(target, *graph, mode)) {
      const std::optional<Notes> notes = notes_of(config);
      if (!notes || !is_allowed(context, operation.arguments[0].values.dtype, *notes)) continue;
      Plan plan{.choice = {notes->contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)}};
      plan.descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
      if (target.described)
        plan.descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.described);
      else
        plan.descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE,
                            std::vector{target.handle});
      if (plan.descriptor.finalize() &&
          plan.descriptor.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                               &plan.choice.workspace_bytes) >= 0 &&
          plan.choice.workspace_bytes <= most_workspace)
        return plan;
    }
  }
  return std::nullopt;
}

std::vector<int64_t> key_of(const Context& context, const Operation& operation) {
  std::vector<int64_t> key{operation.kind, context.tf32 ? 1 : 0, context.deterministic ? 1 : 0};
  for (const Argument& argument : operation.arguments) {
    key.insert(key.end(), {static_cast<int64_t>(argument.values.dtype), alignment(argument)});
    for (const Four& numbers : {argument.sizes, argument.strides})
      key.insert(key.end(), numbers.begin(), numbers.end());
  }
  for (const Window& w : {operation.convolution.rows, operation.convolution.columns})
    key.insert(key.end(), {w.stride, w.padding, w.dilation});
  return key;
}

// One GPU's handle, which serves one thread at a time, and its plans.
class Library {
 public:
  Library() {
    if (const std::size_t version = cudnnGetVersion(); version < kOldestVersion)
      fail<ValueError>(
          "the cuDNN that was loaded is older than 9.12: its version number is {}. Install a later "
          "one for CUDA 13, and put it first on LD_LIBRARY_PATH.",
          version);
    check(cudnnCreate(&handle_), "cudnnCreate");
  }

  static Library& of(const Context& context) {
    static std::mutex mutex;
    static auto& libraries = *new std::map<int, Library>();
    const std::lock_guard lock(mutex);
    return libraries[context.device.index];
  }

  std::optional<Plan> plan(const Context& context, const Operation& operation,
                           int64_t most_workspace) {
    const std::vector<int64_t> key = key_of(context, operation);
    const std::lock_guard lock(mutex_);
    const auto known = plans_.find(key);
    if (known != plans_.end() &&
        (!known->second || known->second->choice.workspace_bytes <= most_workspace))
      return known->second;
    std::optional<Plan> found = find_plan(context, {handle_}, operation, most_workspace);
    if (known != plans_.end() && !found) return found;
    if (known != plans_.end() || plans_.size() > kMostCached)
      wait(context.device);  // no plan may go while it is running
    if (plans_.size() > kMostCached) plans_.clear();
    return plans_[key] = found;
  }

  void execute(const Context& context, const Plan& plan, const Operation& operation) {
    const Scratch<std::byte> workspace(context, plan.choice.workspace_bytes);
    std::vector<const void*> pointers;
    for (const Argument& argument : operation.arguments) pointers.push_back(argument.values.data);
    std::vector<int64_t> ids(pointers.size());
    std::iota(ids.begin(), ids.end(), 1);
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids);
    pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
             std::vector<void*>{workspace.data()});
    if (!pack.finalize()) fail<DeviceError>("cuDNN refused an operation's arrays.");
    const std::lock_guard lock(mutex_);
    if (std::exchange(stream_, stream_of(context)) != stream_of(context))
      check(cudnnSetStream(handle_, stream_), "cudnnSetStream");
    check(cudnnBackendExecute(handle_, plan.descriptor.get(), pack.get()), "cudnnBackendExecute");
  }

 private:
  std::mutex mutex_;
  cudnnHandle_t handle_ = nullptr;
  cudaStream_t stream_ = nullptr;
  std::map<std::vector<int64_t>, std::optional<Plan>> plans_;
};

}  // namespace

bool is_well_formed(const Operation& operation) { return graph_of(operation, nullptr).has_value(); }

std::optional<Choice> choice_on(const std::string& described_gpu, const Context& context,
                                const Operation& operation) {
  Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  properties.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                 std::vector(described_gpu.begin(), described_gpu.end()));
  if (!properties.finalize()) fail<DeviceError>("cuDNN doesn't take this description of a GPU.");
  const std::optional<Plan> plan =
      find_plan(context, {nullptr, properties}, operation, kMostWorkspace);
  return plan ? std::optional(plan->choice) : std::nullopt;
}

bool run(const Context& context, const Operation& operation) {
  Library& library = Library::of(context);
  for (std::optional<Plan> plan = library.plan(context, operation, kMostWorkspace); plan;) {
    try {
      library.execute(context, *plan, operation);
      return true;
    } catch (const OutOfMemoryError&) {
      plan = library.plan(context, operation, plan->choice.workspace_bytes / 2);
      if (!plan) throw;
    }
  }
  return false;
}

}  // namespace stretto::kernels::cuda::cudnn
