// Apart from the rest, so that only a program that asks for a launched world links MPI.
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/format.h"
#include "data/environment.h"
#include "stretto/tensor/scope.h"
#include "trainer/parallel/ranks.h"

namespace stretto::parallel {

using detail::environment;

World World::launched(double timeout_seconds) {
  if (!(timeout_seconds > 0))
    fail<ValueError>("the timeout must be positive; got {}.", timeout_seconds);
  const std::string size =
      environment({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
  const int tasks = std::atoi(size.c_str());
  if (tasks < 2 || environment({"STRETTO_ALONE"}) == "1") return {};
  constexpr const char* kAlone = "If each task is a run of its own, set STRETTO_ALONE=1.";
  std::unique_ptr<kernels::Communicator> all;
  try {
    all = kernels::join_mpi();
  } catch (const InputError& error) {
    fail<ValueError>("{} {}", error.what(), kAlone);
  }
  // Under a launcher that it can't talk to, MPI starts as a lone process.
  if (all->size != tasks)
    fail<ValueError>(
        "the launcher started {} tasks, but MPI joined {}, so each would train everything. Start "
        "them with mpirun, or with `srun --mpi=pmix`. {}",
        tasks, all->size, kAlone);
  return World(std::make_shared<detail::Ranks>(std::move(all), timeout_seconds));
}

void share_processors(const World& world) {
  const bool was_asked =
      !environment({"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                    "OMPI_MCA_orte_rankfile", "OMPI_MCA_hwloc_base_cpu_list"})
           .empty();
  cpu_set_t allowed;
  if (!was_asked && !environment({"OMPI_MCA_orte_bound_at_launch"}).empty() &&
      sched_getaffinity(getppid(), sizeof allowed, &allowed) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);

  // Those on this machine that may run where this one may.
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::string place(256, '\0');
  gethostname(place.data(), place.size() - 1);
  place.append(reinterpret_cast<const char*>(&allowed), sizeof allowed);
  const std::vector<std::string> places = world.all_gather(place);
  const auto sharers = static_cast<int>(std::count(places.begin(), places.end(), place));
  const int by_quota = default_thread_count() < CPU_COUNT(&allowed) ? world.local_size() : 1;
  // Open MPI 5 binds each rank to a core, and doesn't say whether it was asked to.
  if (cpu_set_t launcher; !was_asked && world.rank() == 0 &&
                          sched_getaffinity(getppid(), sizeof launcher, &launcher) == 0 &&
                          CPU_COUNT(&allowed) * world.local_size() / sharers < CPU_COUNT(&launcher))
    notify(formatted(
        "The ranks are bound to {} of this machine's {} processors. To use all, give mpirun "
        "--bind-to none.",
        CPU_COUNT(&allowed) * world.local_size() / sharers, CPU_COUNT(&launcher)));
  scope().threads = std::max(default_thread_count() / std::max(sharers, by_quota), 1);
}

// A scheduler may show each rank only its own.
Device own_gpu(const World& world) {
  return Device::cuda(cuda_device_count() == 1 ? 0 : world.local_rank());
}

}  // namespace stretto::parallel
