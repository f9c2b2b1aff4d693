// The threads behind stretto/kernels/parallel.h.
#pragma once

#include "stretto/kernels/parallel.h"

namespace stretto::detail {

// Calls `task({.worker = i})` once for each i below `workers`, and returns when all have. They may
// run at once, or one after another. None may throw.
void run_on_threads(int64_t workers, LoopBody task);

// From now on, this thread's loops run on its OpenMP team. oneDNN uses that team, whose idle
// threads spin, and would slow any others. Throws in a forked child, where the team is gone.
void share_openmp_team();

}  // namespace stretto::detail
