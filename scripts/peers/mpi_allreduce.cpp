// mpi_allreduce BYTES OPERATIONS, as two ranks under mpirun.
#include <mpi.h>

#include <string>

#include "allreduce_trial.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const auto reduce = [](std::span<int> mine, std::span<int> sum) {
    MPI_Allreduce(mine.data(), sum.data(), static_cast<int>(sum.size()), MPI_INT, MPI_SUM,
                  MPI_COMM_WORLD);
  };
  time_allreduce(rank, std::stoul(argv[1]), std::stoi(argv[2]), reduce,
                 [] { MPI_Barrier(MPI_COMM_WORLD); });
  MPI_Finalize();
}
