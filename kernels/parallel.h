// The two loops through which kernels use threads.
#pragma once

#include "kernels/context.h"

namespace stretto::kernels {

// One worker's part of a loop. `worker` counts from 0, and picks that worker's scratch memory.
struct Share {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t worker = 0;
  int64_t piece = worker;  // picks the place for this part's sums
};

// The number of simple operations below which another thread costs more than it saves.
constexpr int64_t kMinWorkPerThread = int64_t{1} << 15;

// How many workers `parallel_for` uses for `count` items of about `work` operations each.
int64_t worker_count(const Context& context, int64_t count, int64_t work);

// How many pieces `balanced_for` cuts such a loop into, given room for `most_each` for each worker.
constexpr int64_t kMostPiecesEach = 5;
int64_t piece_count(const Context& context, int64_t count, int64_t work,
                    int64_t most_each = kMostPiecesEach);

// A loop's body, whatever its type.
class LoopBody {
 public:
  template <class Body>
  explicit LoopBody(const Body& body)
      : body_(&body),
        call_([](const void* erased, Share share) { (*static_cast<const Body*>(erased))(share); }) {
  }
  void operator()(Share share) const { call_(body_, share); }

 private:
  const void* body_;
  void (*call_)(const void*, Share);
};

void run_shares(int64_t workers, int64_t count, LoopBody body);
void run_pieces(const Context& context, int64_t workers, int64_t pieces, int64_t count,
                LoopBody body);

// Cuts [0, count) into equal shares and calls `body(share)` for each, with denormals flushed to
// zero. The cut depends only on the arguments, so sums repeat bit for bit. Rethrows what the first
// failing share threw.
template <class Body>
void parallel_for(const Context& context, int64_t count, int64_t work, const Body& body) {
  run_shares(worker_count(context, count, work), count, LoopBody(body));
}

// The same, but each share is cut again into ever smaller pieces, and a worker that runs out takes
// those that others haven't reached. So a slow core holds nobody up. Who gets a piece is chance:
// keep sums by `piece`, and only scratch memory by `worker`.
template <class Body>
void balanced_for(const Context& context, int64_t count, int64_t work, const Body& body,
                  int64_t most_each = kMostPiecesEach) {
  run_pieces(context, worker_count(context, count, work),
             piece_count(context, count, work, most_each), count, LoopBody(body));
}

// Treats denormal floats, which stall the processor, as zero on this thread while it lives.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t previous_mode_;
};

}  // namespace stretto::kernels
