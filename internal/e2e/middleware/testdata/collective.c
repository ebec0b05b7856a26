// Runs two collectives, checks every element, and prints each rank's adapter.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHARE = 4096 }; // elements for each pair of ranks

static long element(int from, int to, int i)
{
	return 1000003L * from + 10007L * to + i;
}

static void require(int condition, const char *what, int rank)
{
	if (!condition) {
		fprintf(stderr, "rank %d: %s is wrong\n", rank, what);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

int main(int argc, char **argv)
{
	int rank, ranks;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	int count = ranks * SHARE;
	long *sent = malloc(count * sizeof *sent), *received = malloc(count * sizeof *received);
	for (int i = 0; i < count; i++)
		sent[i] = element(rank, i / SHARE, i % SHARE);

	MPI_Alltoall(sent, SHARE, MPI_LONG, received, SHARE, MPI_LONG, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		require(received[i] == element(i / SHARE, rank, i % SHARE), "all-to-all", rank);

	MPI_Allreduce(sent, received, count, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++) {
		long sum = 0;
		for (int from = 0; from < ranks; from++)
			sum += element(from, i / SHARE, i % SHARE);
		require(received[i] == sum, "the sum", rank);
	}

	char guid[32] = "";
	FILE *file = fopen("/sys/class/infiniband/softib0/node_guid", "r");
	require(file && fscanf(file, "%31s", guid) == 1, "sysfs", rank);
	printf("rank %d of %d is correct on %s\n", rank, ranks, guid);
	return MPI_Finalize();
}
