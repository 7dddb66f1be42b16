/* SPDX-License-Identifier: BSD-2-Clause */
/* The server, which gives each client a thread and outlives them all. */
#ifndef DAPLTEST_SERVER_H
#define DAPLTEST_SERVER_H

#include "tools/dapltest/options.h"

void dt_run_server(const struct dt_options *options);
/* For the child that --local starts: serves one client quietly, and returns the exit status. */
int dt_run_local_server(const struct dt_options *options);

#endif
