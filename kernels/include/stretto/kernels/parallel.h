// The two loops through which CPU kernels use threads.
#pragma once

#include "stretto/kernels/context.h"

namespace stretto::kernels {

/// The items from `begin` up to, but without, `end`, which one call of a loop's body handles.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t worker = 0;      ///< Below `worker_count`. Index per-thread scratch memory with it.
  int64_t chunk = worker;  ///< Below `chunk_count`. Index partial sums with it.
};

}  // namespace stretto::kernels

namespace stretto::detail {

// A type-erased reference to a loop's body. Unlike std::function, it never allocates.
class LoopBody {
 public:
  template <class Body>
  explicit LoopBody(const Body& body)
      : body_(&body), call_([](const void* erased, kernels::Range range) {
          (*static_cast<const Body*>(erased))(range);
        }) {}
  void operator()(kernels::Range range) const { call_(body_, range); }

 private:
  const void* body_;
  void (*call_)(const void*, kernels::Range);
};

void run_ranges(int64_t workers, int64_t count, LoopBody body);
void run_chunks(int64_t workers, int64_t chunks, int64_t count, LoopBody body);

}  // namespace stretto::detail

namespace stretto::kernels {

/// The number of simple operations below which another thread costs more than it saves.
inline constexpr int64_t kMinWorkPerThread = int64_t{1} << 15;
/// The most chunks into which `balanced_for` cuts one worker's range.
inline constexpr int64_t kMaxChunksPerWorker = 5;

/// How many workers either loop uses for `count` items of about `work` operations each. It is at
/// least 1 and at most `context.threads`.
int64_t worker_count(const Context& context, int64_t count, int64_t work);

/// How many chunks `balanced_for` makes when it is given the same arguments.
int64_t chunk_count(const Context& context, int64_t count, int64_t work,
                    int64_t max_chunks_per_worker = kMaxChunksPerWorker);

/// Cuts [0, count) into one equal range for each worker, and calls `body(range)` on their threads,
/// with denormals flushed to zero. `work` is roughly the operations in one item; a small loop stays
/// on the calling thread. The cut depends only on the arguments, so sums repeat bit for bit.
/// If bodies throw, it rethrows the exception of the first range that failed.
template <class Body>
void parallel_for(const Context& context, int64_t count, int64_t work, const Body& body) {
  detail::run_ranges(worker_count(context, count, work), count, detail::LoopBody(body));
}

/// `parallel_for` with work stealing. Each range is cut into ever smaller chunks, and a worker that
/// finishes its own takes those that others haven't reached, so a slow core delays nobody. Which
/// worker runs a chunk varies from run to run: keep sums by `range.chunk` so that they repeat.
template <class Body>
void balanced_for(const Context& context, int64_t count, int64_t work, const Body& body,
                  int64_t max_chunks_per_worker = kMaxChunksPerWorker) {
  detail::run_chunks(worker_count(context, count, work),
                     chunk_count(context, count, work, max_chunks_per_worker), count,
                     detail::LoopBody(body));
}

}  // namespace stretto::kernels
