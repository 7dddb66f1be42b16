/* SPDX-License-Identifier: BSD-2-Clause */
/* Linked over fopen(), this moves absolute paths under ./root, so a test can supply /etc. */
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

FILE *__real_fopen(const char *path, const char *mode);
FILE *__wrap_fopen(const char *path, const char *mode);
FILE *__wrap_fopen64(const char *path, const char *mode) __attribute__((alias("__wrap_fopen")));

FILE *__wrap_fopen(const char *path, const char *mode)
{
	char moved[PATH_MAX];

	snprintf(moved, sizeof(moved), "%s%s", *path == '/' ? "root" : "", path);
	return __real_fopen(moved, mode);
}

/* Shows that a setuid bit took effect, and leaves before LeakSanitizer, which cannot run then. */
__attribute__((destructor)) static void leave_if_setuid(void)
{
	if (!getauxval(AT_SECURE))
		return;
	puts("setuid");
	fflush(stdout);
	_exit(0);
}
