/* Prints the microseconds that an MPI_Allreduce of 8 bytes takes, and checks each sum. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void reduce(long rounds, int rank, int ranks)
{
	for (long round = 0; round < rounds; round++) {
		long own = round + rank, sum;

		MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
		if (sum != round * ranks + ranks * (ranks - 1) / 2)
			MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

int main(int argc, char **argv)
{
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	long rounds = atol(argv[1]);

	reduce(rounds / 10, rank, ranks);

	double start = MPI_Wtime();

	reduce(rounds, rank, ranks);
	if (rank == 0)
		printf("each %f\n", (MPI_Wtime() - start) * 1e6 / rounds);
	return MPI_Finalize();
}
