/* SPDX-License-Identifier: BSD-2-Clause */
/* A put and a get. Run `putget shm 4000`, and beside it `putget shm 4000 127.0.0.1`. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <dat2/dat_rma.h>

#define CHECK(call) ((call) ? errx(1, "%s", dat_rma_error()) : (void)0)
#define MINUTE 60000000

int main(int argc, char **argv)
{
	char rows[2][32] = { "Hello from the server" }, text[32] = "Hello from the client";
	DAT_CONN_QUAL qualifier = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
	DAT_RMA_REQUEST request;
	DAT_RMA_PEER *peer;
	DAT_VADDR remote;
	DAT_UINT32 row;
	DAT_RMA *rma;

	if (!qualifier || argc > 4)
		errx(2, "usage: putget ADAPTER QUALIFIER [SERVER]");
	CHECK(dat_rma_open(argv[1], &rma));
	if (argc == 3) {
		CHECK(dat_rma_expose(rma, 1, rows, sizeof(rows)));
		CHECK(dat_rma_listen(rma, &qualifier));
		CHECK(dat_rma_accept(rma, MINUTE, &peer));
		CHECK(dat_rma_wait_notify(peer, MINUTE, &row));
		printf("row %u now holds \"%.32s\"\n", row, rows[row % 2]);
	} else {
		CHECK(dat_rma_connect(rma, argv[3], qualifier, MINUTE, &peer));
		CHECK(dat_rma_find(peer, 1, MINUTE, &remote, NULL));
		CHECK(dat_rma_get(peer, rows[0], sizeof(*rows), remote, &request));
		CHECK(dat_rma_wait(&request, MINUTE));
		printf("got \"%.32s\"\n", rows[0]);
		CHECK(dat_rma_put_notify(peer, text, sizeof(text), remote + sizeof(*rows), 1,
					 NULL));
	}
	CHECK(dat_rma_disconnect(peer, MINUTE));
	CHECK(dat_rma_close(rma));
	return 0;
}
