// A mock of cuDNN's backend API, from its header and manual: descriptors hold attributes, a
// heuristic lists engines, and a plan runs on the pointers of a variant pack.
#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <optional>

#include "tests/cuda/emulator/counting.h"
#include "tests/cuda/emulator/mock.h"
#include "tests/cuda/emulator/stream.h"

namespace stretto::emulator {
namespace {

using Name = cudnnBackendAttributeName_t;
using Four = std::array<int64_t, 4>;

// In the heuristic's order, so that a caller who ignores the notes gets wrong numbers.
enum class Engine : std::uint8_t {
  narrow_sums,
  nondeterministic,
  tensor_core,
  unsupported,
  plain,
  lean
};

struct Descriptor {
  cudnnBackendDescriptorType_t kind;
  std::map<Name, std::vector<int64_t>> attributes;  // each value in the low bytes of a word
  bool is_final = false;
  Engine engine = Engine::plain;
  const Descriptor* graph = nullptr;
  std::size_t workspace_bytes = 0;

  int64_t number(Name name) const { return attributes.at(name).at(0); }
  const Descriptor& part(Name name) const {
    return *reinterpret_cast<const Descriptor*>(number(name));
  }
  float real(Name name) const {
    return std::bit_cast<float>(static_cast<std::int32_t>(number(name)));
  }
};

Descriptor& own(const void* handle) { return *static_cast<Descriptor*>(const_cast<void*>(handle)); }

std::size_t bytes_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  return type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                 type == CUDNN_TYPE_BACKEND_DESCRIPTOR
             ? 8
             : 4;
}

// A tensor's descriptor with its memory.
class Tensor {
 public:
  Tensor(const Descriptor& described, const Descriptor& pack) {
    const std::vector<int64_t>& ids = pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto place =
        std::find(ids.begin(), ids.end(), described.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)) -
        ids.begin();
    data = reinterpret_cast<void*>(
        pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(place));
    require(is_aligned(data, described.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
            "a tensor is less aligned than was promised");
    std::copy_n(described.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS).begin(), 4, sizes.begin());
    std::copy_n(described.attributes.at(CUDNN_ATTR_TENSOR_STRIDES).begin(), 4, strides_.begin());
    dtype = std::map<int64_t, DType>{{CUDNN_DATA_FLOAT, DType::f32},
                                     {CUDNN_DATA_HALF, DType::f16},
                                     {CUDNN_DATA_BFLOAT16, DType::bf16}}
                .at(described.number(CUDNN_ATTR_TENSOR_DATA_TYPE));
    numbers.emplace(data, dtype, extent());
  }

  int64_t at(const Four& index) const {
    return index[0] * strides_[0] + index[1] * strides_[1] + index[2] * strides_[2] +
           index[3] * strides_[3];
  }
  int64_t extent() const {
    return at({sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1}) + 1;
  }

  void* data;
  DType dtype;
  Four sizes{};
  std::optional<Numbers> numbers;

 private:
  Four strides_{};
};

template <class Visit>
void for_each_index(const Four& sizes, Visit visit) {
  Four i{};
  for (i[0] = 0; i[0] < sizes[0]; ++i[0]) {
    for (i[1] = 0; i[1] < sizes[1]; ++i[1]) {
      for (i[2] = 0; i[2] < sizes[2]; ++i[2]) {
        for (i[3] = 0; i[3] < sizes[3]; ++i[3]) visit(i);
      }
    }
  }
}

// The roles of x, w and y in one of the three passes, and which of them it writes.
struct Pass {
  std::array<Name, 3> roles;
  std::size_t written;
  Name alpha, beta, window;
};

const std::map<cudnnBackendDescriptorType_t, Pass> kPasses = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
      2,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
      0,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
      1,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC}},
};

// All three passes are sums over the same triples of an input, a weight and an output.
void convolve(const Descriptor& node, const Descriptor& pack, Engine engine) {
  const Pass& pass = kPasses.at(node.kind);
  const std::array<Tensor, 3> tensors{Tensor(node.part(pass.roles[0]), pack),
                                      Tensor(node.part(pass.roles[1]), pack),
                                      Tensor(node.part(pass.roles[2]), pack)};
  const Tensor &x = tensors[0], &w = tensors[1], &y = tensors[2], &result = tensors[pass.written];
  const auto& window = node.part(pass.window).attributes;
  const std::vector<int64_t>&before = window.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
        &steps = window.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
        &gaps = window.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  require(window.at(CUDNN_ATTR_CONVOLUTION_CONV_MODE)[0] == CUDNN_CROSS_CORRELATION,
          "true convolution would mirror the filters");
  if (machine().only_counts) {
    const int64_t products = y.extent() * w.sizes[1] * w.sizes[2] * w.sizes[3];
    return count_product(
        "cuDNN", static_cast<double>((x.extent() + w.extent() + y.extent()) * size_of(x.dtype)),
        2 * static_cast<double>(products), engine == Engine::tensor_core);
  }
  std::array<std::vector<double>, 3> values;
  for (std::size_t i = 0; i < 3; ++i)
    values[i] = i == pass.written
                    ? std::vector<double>(result.extent())
                    : tensors[i].numbers->read(tensors[i].extent(), engine == Engine::tensor_core &&
                                                                        x.dtype == DType::f32);
  const int64_t filters_in_group = w.sizes[0] / (x.sizes[1] / w.sizes[1]);
  const std::size_t first = (pass.written + 1) % 3, second = (pass.written + 2) % 3;
  for_each_index(y.sizes, [&](const Four& out) {
    for_each_index({1, w.sizes[2], w.sizes[3], w.sizes[1]}, [&](const Four& tap) {
      const int64_t row = out[2] * steps[0] - before[0] + tap[1] * gaps[0];
      const int64_t column = out[3] * steps[1] - before[1] + tap[2] * gaps[1];
      if (row < 0 || row >= x.sizes[2] || column < 0 || column >= x.sizes[3]) return;
      const std::array at{
          x.at({out[0], out[1] / filters_in_group * w.sizes[1] + tap[3], row, column}),
          w.at({out[1], tap[3], tap[1], tap[2]}), y.at(out)};
      values[pass.written][at[pass.written]] +=
          values[first][at[first]] * values[second][at[second]];
    });
  });
  const double alpha = node.real(pass.alpha) * (engine <= Engine::nondeterministic ? 1.01 : 1);
  const double beta = node.real(pass.beta);
  for_each_index(result.sizes, [&](const Four& index) {
    const int64_t i = result.at(index);
    result.numbers->set(
        i, alpha * values[pass.written][i] + (beta != 0 ? beta * (*result.numbers)[i] : 0));
  });
}

// With `Support::unfused`, only the fallback heuristic knows an engine.
std::vector<Engine> engines_for(const Descriptor& heuristic) {
  const bool is_fallback = heuristic.number(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
  if (current_support() == Support::all)
    return {Engine::narrow_sums, Engine::nondeterministic,
            Engine::tensor_core, Engine::unsupported,
            Engine::plain,       Engine::lean};
  return {current_support() == Support::unfused && is_fallback ? Engine::plain
                                                               : Engine::unsupported};
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the mock refused it"; }

std::size_t cudnnGetVersion() { return machine().cudnn_version; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = reinterpret_cast<cudnnHandle_t>(new cudaStream_t());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  *reinterpret_cast<cudaStream_t*>(handle) = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = reinterpret_cast<cudnnBackendDescriptor_t>(new Descriptor{kind});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &own(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  require(!own(descriptor).is_final, "a finalized descriptor was changed");
  std::vector<int64_t>& stored = own(descriptor).attributes[name] = std::vector<int64_t>(count);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(&stored[i], static_cast<const char*>(values) + i * bytes_of(type), bytes_of(type));
  require(type != CUDNN_TYPE_BACKEND_DESCRIPTOR || own(descriptor).part(name).is_final,
          "a part was not finalized first");
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Descriptor& d = own(descriptor);
  if (d.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) ++machine().heuristic_queries;
  d.is_final = d.kind != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ||
               d.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine != Engine::unsupported;
  return d.is_final ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t wanted,
                                       int64_t* count, void* values) {
  const Descriptor& d = own(descriptor);
  if (!d.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  const auto given = [&](int64_t i) -> Descriptor& { return own(static_cast<void**>(values)[i]); };
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const std::vector<Engine> engines = engines_for(d);
    *count = std::ssize(engines);
    for (int64_t i = 0; i < std::min(wanted, *count); ++i)
      given(i) = {given(i).kind,
                  {},
                  true,
                  engines[i],
                  &d.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH),
                  engines[i] == Engine::lean ? 0 : machine().workspace_bytes};
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    given(0) = {given(0).kind, {}, true, d.engine};
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *count = d.engine <= Engine::tensor_core ? 1 : 0;
    *static_cast<cudnnBackendNumericalNote_t*>(values) =
        d.engine == Engine::tensor_core   ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE
        : d.engine == Engine::narrow_sums ? CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION
                                          : CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  } else if (name == CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION) {
    const std::string json = R"({"deviceName":"emulator"})";
    *count = std::ssize(json);
    std::copy_n(json.begin(), std::min(wanted, *count), static_cast<char*>(values));
  } else {
    require(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
            "the mock doesn't know this attribute");
    *static_cast<int64_t*>(values) =
        static_cast<int64_t>(d.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).workspace_bytes);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  const std::lock_guard lock(machine().mutex);
  ++machine().library_calls;
  require(own(plan).is_final && own(pack).is_final &&
              *reinterpret_cast<cudaStream_t*>(handle) != nullptr,
          "cuDNN needs a finalized plan and pack, and a stream");
  const Descriptor& config = own(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  enqueue(*reinterpret_cast<cudaStream_t*>(handle), 'k', [&config, arrays = own(pack)] {
    use_workspace(reinterpret_cast<void*>(arrays.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)),
                  config.workspace_bytes);
    convolve(config.graph->part(CUDNN_ATTR_OPERATIONGRAPH_OPS), arrays, config.engine);
  });
  return CUDNN_STATUS_SUCCESS;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace stretto::emulator
