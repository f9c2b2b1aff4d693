// Takes the place of mpi.cpp in a build without MPI.
#include "kernels/collectives/collectives.h"
#include "stretto/base/error.h"

std::unique_ptr<stretto::kernels::Communicator> stretto::kernels::join_mpi() {
  throw ValueError(
      "several processes were launched, but this build has no MPI. Build with -Dmpi=enabled.");
}
