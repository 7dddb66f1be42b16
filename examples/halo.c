/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A halo exchange. A ring of processes smooths a grid that wraps around, each holding a strip of
 * its columns. At every step each puts its edge columns into its neighbours' halos. At the end each
 * compares its strip with the same steps taken on the whole grid.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dat2/dat_rma.h>

#define CHECK(call) ((call) ? errx(1, "%s", dat_rma_error()) : (void)0)
#define MINUTE 60000000

enum {
	RANKS = 3,
	ROWS = 64,
	COLUMNS = 16,
	WIDTH = RANKS * COLUMNS,
	STEPS = 50
};
enum {
	LEFT,
	RIGHT
};
enum {
	HALO_TAG
};

static uint32_t strip[ROWS][COLUMNS];
/* A neighbour can be one step ahead, so steps use two sets of halos in turn. */
static uint32_t halo[2][2][ROWS];

static DAT_RMA *rma;
static DAT_RMA_PEER *neighbour[2];
static DAT_VADDR their_halo[2];

static uint32_t first_value(int row, int column)
{
	return (uint32_t)(row * WIDTH + column) * 2654435761U;
}

/* Each direction has its own weight, and nothing is rounded away, so any mix-up shows. */
static uint32_t smooth(uint32_t self, uint32_t up, uint32_t down, uint32_t left, uint32_t right)
{
	return self + 2 * up + 3 * down + 5 * left + 8 * right;
}

/* Each rank reads its right neighbour's qualifier from one pipe and writes its own to another. */
static void join_ring(const char *adapter, int from_right, int to_left)
{
	DAT_CONN_QUAL mine = 0, theirs;

	CHECK(dat_rma_open(adapter, &rma));
	CHECK(dat_rma_expose(rma, HALO_TAG, halo, sizeof(halo)));
	CHECK(dat_rma_listen(rma, &mine));
	if (write(to_left, &mine, sizeof(mine)) != sizeof(mine) ||
	    read(from_right, &theirs, sizeof(theirs)) != sizeof(theirs))
		errx(1, "a neighbour did not start");
	CHECK(dat_rma_connect(rma, NULL, theirs, MINUTE, &neighbour[RIGHT]));
	CHECK(dat_rma_accept(rma, MINUTE, &neighbour[LEFT]));
	for (int side = LEFT; side <= RIGHT; side++)
		CHECK(dat_rma_find(neighbour[side], HALO_TAG, MINUTE, &their_halo[side], NULL));
}

static void exchange(unsigned int step)
{
	DAT_RMA_REQUEST requests[2];
	DAT_UINT32 arrived;

	for (int side = LEFT; side <= RIGHT; side++) {
		const uint32_t *column = &strip[0][side == LEFT ? 0 : COLUMNS - 1];
		size_t offset = (char *)halo[step % 2][!side] - (char *)halo;

		CHECK(dat_rma_put_strided(neighbour[side], column, sizeof(*column), sizeof(*strip),
					  ROWS, their_halo[side] + offset, NULL));
		CHECK(dat_rma_put_notify(neighbour[side], NULL, 0, 0, step, &requests[side]));
	}
	CHECK(dat_rma_wait_all(requests, 2, MINUTE));
	for (int side = LEFT; side <= RIGHT; side++) {
		CHECK(dat_rma_wait_notify(neighbour[side], MINUTE, &arrived));
		if (arrived != step)
			errx(1, "the halo of step %u came at step %u", arrived, step);
	}
}

static void advance(unsigned int step)
{
	uint32_t next[ROWS][COLUMNS];

	for (int r = 0; r < ROWS; r++)
		for (int c = 0; c < COLUMNS; c++)
			next[r][c] = smooth(strip[r][c], strip[(r + ROWS - 1) % ROWS][c],
					    strip[(r + 1) % ROWS][c],
					    c > 0 ? strip[r][c - 1] : halo[step % 2][LEFT][r],
					    c < COLUMNS - 1 ? strip[r][c + 1] :
							      halo[step % 2][RIGHT][r]);
	memcpy(strip, next, sizeof(strip));
}

static void verify(int rank)
{
	static uint32_t grid[ROWS][WIDTH], next[ROWS][WIDTH];

	for (int r = 0; r < ROWS; r++)
		for (int c = 0; c < WIDTH; c++)
			grid[r][c] = first_value(r, c);
	for (int step = 0; step < STEPS; step++) {
		for (int r = 0; r < ROWS; r++)
			for (int c = 0; c < WIDTH; c++)
				next[r][c] = smooth(grid[r][c], grid[(r + ROWS - 1) % ROWS][c],
						    grid[(r + 1) % ROWS][c],
						    grid[r][(c + WIDTH - 1) % WIDTH],
						    grid[r][(c + 1) % WIDTH]);
		memcpy(grid, next, sizeof(grid));
	}
	for (int r = 0; r < ROWS; r++)
		if (memcmp(strip[r], &grid[r][(size_t)rank * COLUMNS], sizeof(*strip)) != 0)
			errx(1, "row %d of rank %d is wrong", r, rank);
}

static void run(const char *adapter, int rank, int pipes[RANKS][2])
{
	int left = (rank + RANKS - 1) % RANKS;

	for (int i = 0; i < RANKS; i++)
		if (i != left)
			close(pipes[i][1]);
	join_ring(adapter, pipes[rank][0], pipes[left][1]);
	for (int r = 0; r < ROWS; r++)
		for (int c = 0; c < COLUMNS; c++)
			strip[r][c] = first_value(r, rank * COLUMNS + c);
	for (unsigned int step = 0; step < STEPS; step++) {
		exchange(step);
		advance(step);
	}
	for (int side = LEFT; side <= RIGHT; side++)
		CHECK(dat_rma_disconnect(neighbour[side], MINUTE));
	CHECK(dat_rma_close(rma));
	verify(rank);
}

int main(int argc, char **argv)
{
	int pipes[RANKS][2], status, failed = 0;

	if (argc != 2)
		errx(2, "usage: halo ADAPTER");
	for (int rank = 0; rank < RANKS; rank++)
		if (pipe(pipes[rank]))
			err(1, "pipe");
	for (int rank = 0; rank < RANKS; rank++) {
		pid_t child = fork();

		if (child < 0)
			err(1, "fork");
		if (!child) {
			run(argv[1], rank, pipes);
			return 0;
		}
	}
	for (int rank = 0; rank < RANKS; rank++)
		close(pipes[rank][1]);
	while (wait(&status) > 0)
		failed |= status;
	if (!failed)
		printf("%d ranks agree with the whole grid after %d steps\n", RANKS, STEPS);
	return failed != 0;
}
