// An op of your own, with a threaded SIMD kernel: `smooth` filters each row by [1/4, 1/2, 1/4].
//
//   g++ -std=c++20 -O2 -I. own_op.cpp $(pkg-config --cflags --libs stretto)
//
// It needs Highway's headers (libhwy-dev). Highway includes this file again for each instruction
// set, by the name below, which is why the command has -I.
#include <stretto/autograd/custom_op.h>
#include <stretto/stretto.h>

#include <cstdio>
#include <thread>

#define HWY_TARGET_INCLUDE "own_op.cpp"
#include <stretto/kernels/simd.h>

// 1. The inner loop, compiled once for each instruction set.
HWY_BEFORE_NAMESPACE();
namespace mine::HWY_NAMESPACE {

using namespace stretto::kernels::HWY_NAMESPACE;

// `padded` is the row with a zero at each end.
void smooth_row(const float* padded, int64_t columns, float* y) {
  for_each_vector(columns, [&](int64_t i, auto lanes) {
    const Vec sides = load(padded + i, lanes) + load(padded + i + 2, lanes);
    store(fma(Vec(0.25), sides, Vec(0.5) * load(padded + i + 1, lanes)), y + i, lanes);
  });
}

}  // namespace mine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mine {

using namespace stretto;

// The thread that each worker of the latest call ran on. Only the checks below need it.
std::vector<std::thread::id> threads_used;

// 2. The plain loop. It defines the result, and serves f64 and the reference back end.
void reference_smooth(kernels::Source x, int64_t rows, int64_t columns, kernels::Target y) {
  for (int64_t i = 0; i < rows * columns; ++i) {
    const double left = i % columns > 0 ? x[i - 1] : 0;
    const double right = i % columns < columns - 1 ? x[i + 1] : 0;
    y.set(i, 0.25 * left + 0.5 * x[i] + 0.25 * right);
  }
}

// 3. The kernel. Threads divide the rows, and each pads its rows in its own scratch memory.
void smooth_kernel(const kernels::Context& context, kernels::Source x, int64_t rows,
                   int64_t columns, kernels::Target y) {
  if (!context.uses_simd(x.dtype) || x.dtype != DType::f32)
    return reference_smooth(x, rows, columns, y);
  const int64_t work = 3 * columns;  // the operations in one row
  const int64_t workers = kernels::worker_count(context, rows, work);
  const kernels::Scratch<float> buffers(context, workers * (columns + 2));
  threads_used.assign(workers, {});
  kernels::parallel_for(context, rows, work, [&](kernels::Range range) {
    threads_used[range.worker] = std::this_thread::get_id();
    float* padded = &buffers[range.worker * (columns + 2)];
    padded[0] = padded[columns + 1] = 0;
    for (int64_t row = range.begin; row < range.end; ++row) {
      std::copy_n(x.as<float>() + row * columns, columns, padded + 1);
      STRETTO_SIMD(context, smooth_row)(padded, columns, y.as<float>() + row * columns);
    }
  });
}

// 4. The op: it checks its argument, makes its output, calls the kernel and records the gradient.
Tensor smooth(const Tensor& x) {
  if (x.dim() != 2) throw ShapeError("smooth: needs a matrix; got " + to_string(x.shape()) + ".");
  if (!is_floating(x.dtype())) throw DTypeError("smooth: needs a floating tensor.");
  const Tensor in = x.detach().contiguous();
  const Tensor y = empty(x.shape(), options_of(x));
  smooth_kernel(KernelCall("smooth", x.device()), array_of(in), x.size(0), x.size(1), array_of(y));
  // The filter is symmetric, so the op is its own transpose.
  return record("smooth", y, {x}, {}, [](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) {
    return Grads{smooth(dy)};
  });
}

// The rest of this file checks the op.

bool gives_known_values() {
  return equal(smooth(tensor({4.0, 0.0, 8.0}).view({1, 3})), tensor({2.0, 3.0, 4.0}).view({1, 3}));
}

bool passes_gradcheck() {
  const auto function = [](const std::vector<Tensor>& inputs) { return smooth(inputs[0]); };
  return static_cast<bool>(gradcheck(function, {randn({3, 5}, DType::f64).requires_grad_()}));
}

bool simd_matches_plain_loop() {
  for (const Isa isa : available_isas()) {
    const Override chosen(scope().isa, isa);
    for (const int64_t columns : {0, 1, 16, 37, 259}) {
      const Tensor x = rand({300, columns});
      // Four roundings of values below 1, each of at most 6e-8.
      const Tensor error = smooth(x) - smooth(x.to(DType::f64));
      if (!all(abs(error) < 3e-7).item<bool>()) return false;
    }
  }
  return true;
}

bool obeys_threads() {
  const Tensor x = rand({512, 512});
  return std::ranges::all_of(std::array{1, 3}, [&](int threads) {
    const Override setting(scope().threads, threads);
    smooth(x);
    // One thread means the caller's own. Three workers can't have used more than three.
    return std::ssize(threads_used) == threads && threads_used[0] == std::this_thread::get_id();
  });
}

// A recipe's `memory_limit` sets this same limit.
bool obeys_memory_limit() {
  const Tensor x = rand({1, 1 << 20});  // so the output takes 4 MiB, and the scratch memory 4 more
  const auto fits = [](int64_t mebibytes, const auto& work) {
    const Override fresh(scope().allocator, Allocator());
    scope().allocator.set_limit(mebibytes << 20);
    try {
      return work().defined();
    } catch (const OutOfMemoryError&) {
      return false;
    }
  };
  const auto output_alone = [&] { return empty_like(x); };
  const auto op = [&] { return smooth(x); };
  return fits(6, output_alone) && !fits(6, op) && fits(10, op);
}

bool appears_in_profile() {
  std::string profile;
  const nn::Module net = nn::Sequential{nn::Linear(8, 32), nn::Lambda(smooth), nn::Linear(32, 2)};
  const data::Dataset noise = data::from_tensors(randn({40, 8}), remainder(arange(40), 2));
  const auto keep = [&](const std::string& text) { profile = text; };
  Trainer trainer({
      .model = classifier(net),
      .train = data::Loader(noise, {.batch_size = 10}),
      .optimizer = optim::AdamW(net.parameters(), {.lr = 0.01}),
      .callbacks = {callbacks::Profiler({.write = keep})},
      .max_duration = 1_ep,
  });
  trainer.fit();
  std::puts(profile.c_str());
  return profile.find("\nsmooth  ") != std::string::npos &&
         profile.find("\nsmooth backward ") != std::string::npos;
}

}  // namespace mine

int main() {
  int failures = 0;
  const auto check = [&](const char* claim, bool holds) {
    std::printf("%s: smooth %s\n", holds ? "ok" : "FAILED", claim);
    if (!holds) ++failures;
  };
  check("appears in the profile", mine::appears_in_profile());
  check("gives the values that its formula says", mine::gives_known_values());
  check("passes gradcheck", mine::passes_gradcheck());
  check("gives the plain loop's values with every instruction set",
        mine::simd_matches_plain_loop());
  check("obeys the scope's threads", mine::obeys_threads());
  check("obeys the memory limit", mine::obeys_memory_limit());
  return failures;
}
#endif
