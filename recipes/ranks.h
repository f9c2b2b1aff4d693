// A recipe under mpirun.
#pragma once

#include "stretto/base/fields.h"
#include "stretto/optim/time.h"
#include "stretto/trainer/parallel.h"

namespace stretto::recipe {

struct ParallelKeys : parallel::Options {
  Time timeout = 300_sec;
  Setting bucket_size = Setting::scalar("4MiB");
};
void fields(ParallelKeys& o, Fields& list);

// Joins the other ranks, takes a share of the machine, and leaves notes to rank 0.
parallel::World join_ranks(double timeout_seconds = 300);
// The same with the recipe's timeout. It refuses ranks whose recipes differ.
parallel::World join_ranks(const Setting& recipe);
parallel::Options parallel_options(const Setting& keys, const parallel::World& world);
// A GPU that is named without a number is the rank's own.
Device device_named(const std::string& name, const parallel::World& world);

}  // namespace stretto::recipe
