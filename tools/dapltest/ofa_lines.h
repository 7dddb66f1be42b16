/* SPDX-License-Identifier: BSD-2-Clause */
/* The lines of OFA's dapltest that scripts wait for and read, in its form. */
#ifndef DAPLTEST_OFA_LINES_H
#define DAPLTEST_OFA_LINES_H

#include "tools/dapltest/limit.h"
#include "tools/dapltest/session.h"

/* The server's, which go to its log. It is ready at first, and again after each client connects. */
void dt_ofa_ready(const char *adapter);
void dt_ofa_served(enum dt_test test);
void dt_ofa_server_exits(const char *adapter);

/* The rest are printed only with results as text. */
void dt_ofa_transactions(const struct dt_result *result);
void dt_ofa_performance(const struct dt_session *session, const struct dt_result *result);
void dt_ofa_client_exits(void);
/* `value` is a count, or for DT_LIMIT_SIZE_LMR a size. */
void dt_ofa_limit(enum dt_limit limit, uint64_t value, bool was_refused);
void dt_ofa_case(bool failed, bool skipped);

#endif
