/* SPDX-License-Identifier: BSD-2-Clause */
/* Stands in for libFuzzer, so that any compiler's build can run a target on saved inputs. */
#include <err.h>

#include "test/fuzz/fuzz.h"

int main(int argc, char **argv)
{
	static uint8_t data[1 << 20];

	LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++) {
		FILE *file = fopen(argv[i], "re");
		size_t size;

		if (!file)
			err(EXIT_FAILURE, "%s", argv[i]);
		size = fread(data, 1, sizeof(data), file);
		fclose(file);
		fprintf(stderr, "%s\n", argv[i]);
		LLVMFuzzerTestOneInput(data, size);
	}
	return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
