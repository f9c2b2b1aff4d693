// What every oneDNN call shares: the engine, the thread count, scratch memory and cached
// primitives.
#pragma once

#include <omp.h>

#include <dnnl.hpp>
#include <map>
#include <optional>
#include <vector>

#include "kernels/denormals.h"
#include "kernels/thread_pool.h"
#include "stretto/kernels/parallel.h"

namespace stretto::kernels::onednn {

using Layout = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
constexpr auto kFloat = dnnl::memory::data_type::f32;

struct Argument {
  int role;
  Layout layout;
  const void* data;
};

// A primitive, with the layout that it chose for its weights.
struct Plan {
  dnnl::primitive primitive;
  Layout weights;
  Layout scratchpad;
};

// Lives for one kernel call.
class Session {
 public:
  explicit Session(const Context& context)
      : context_(context), previous_threads_(omp_get_max_threads()) {
    detail::share_openmp_team();
    omp_set_num_threads(context.threads);
    // oneDNN's loops run on this same team of threads, so this flushes denormals in them too.
#pragma omp parallel
    thread_mode().emplace();
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
#pragma omp parallel
    thread_mode().reset();
    omp_set_num_threads(previous_threads_);
  }

  static const dnnl::engine& engine() { return cache().engine; }

  // oneDNN must take its scratch memory from us, so that the allocator counts it.
  static dnnl::primitive_attr attributes() {
    dnnl::primitive_attr result;
    result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return result;
  }

  // The plan for `key`, made on first use. Empty if oneDNN has no kernel for the case.
  template <class Make>
  std::optional<Plan> plan(std::vector<int64_t> key, Make make) const {
    constexpr std::size_t kMaxPlans = 1024;
    auto& plans = cache().plans;
    key.insert(key.end(), {context_.threads, static_cast<int64_t>(context_.arithmetic)});
    if (const auto found = plans.find(key); found != plans.end()) return found->second;
    if (plans.size() == kMaxPlans) plans.clear();
    try {
      return plans[key] = make();
    } catch (const dnnl::error& error) {
      if (error.status != dnnl_unimplemented) throw;
      return plans[key] = std::nullopt;
    }
  }

  void run(const Plan& plan, std::initializer_list<Argument> arguments) const {
    const Scratch<std::byte> scratchpad(context_, static_cast<int64_t>(plan.scratchpad.get_size()));
    std::unordered_map<int, dnnl::memory> memories{
        {DNNL_ARG_SCRATCHPAD, {plan.scratchpad, engine(), scratchpad.data()}}};
    for (const Argument& argument : arguments) {
      if (argument.data != nullptr)
        memories[argument.role] = {argument.layout, engine(), const_cast<void*>(argument.data)};
    }
    plan.primitive.execute(cache().stream, memories);
    cache().stream.wait();
  }

  // to = from, or to += from, between two layouts.
  static void reorder(const Layout& from_layout, const void* from, const Layout& to_layout,
                      void* to, bool accumulate = false) {
    dnnl::memory source(from_layout, engine(), const_cast<void*>(from));
    dnnl::memory target(to_layout, engine(), to);
    dnnl::post_ops sum;
    if (accumulate) sum.append_sum();
    dnnl::primitive_attr with_sum;
    with_sum.set_post_ops(sum);
    dnnl::reorder(source, target, with_sum).execute(cache().stream, source, target);
    cache().stream.wait();
  }

 private:
  struct Cache {
    dnnl::engine engine{dnnl::engine::kind::cpu, 0};
    dnnl::stream stream{engine};
    std::map<std::vector<int64_t>, std::optional<Plan>> plans;
  };

  static Cache& cache() {
    thread_local Cache instance;
    return instance;
  }
  static std::optional<FlushDenormals>& thread_mode() {
    thread_local std::optional<FlushDenormals> mode;
    return mode;
  }

  const Context& context_;
  int previous_threads_;
};

// Describes a primitive. oneDNN 3 dropped the separate descriptor that version 2 needs first.
template <class Primitive, class... Hint>
auto describer(const dnnl::primitive_attr& attributes, const Hint&... hint) {
  return [=](const auto&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(Session::engine(), arguments..., hint..., attributes);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes,
                                              Session::engine(), hint...);
#endif
  };
}

}  // namespace stretto::kernels::onednn
