/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of datinfo share. Its findings are one JSON object, of which the text is a view.
 */
#ifndef DATINFO_H
#define DATINFO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include <json-c/json.h>

#include <dat2/dat_anydapl.h>

/* value.c */

/* What is not UTF-8 becomes U+FFFD. NULL gives JSON's null. */
json_object *info_string(const char *text);
void info_set(json_object *object, const char *key, const char *text);
void info_set_number(json_object *object, const char *key, int64_t number);
void info_set_flag(json_object *object, const char *key, bool flag);
/* These add an empty member, and return it. */
json_object *info_add_object(json_object *object, const char *key);
json_object *info_add_array(json_object *object, const char *key);
/* Any member as text; NULL if it is null or missing. */
const char *info_get(json_object *object, const char *key);
/* Whether a member has that text. */
bool info_is(json_object *object, const char *key, const char *text);
/* 0 for anything but an array. */
size_t info_length(json_object *array);
/* An error goes on to end the program. */
char *info_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
/* A line on standard output, with its control characters made harmless. */
void info_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* child.c */

struct info_child {
	json_object *findings; /* the last that it published; never NULL */
	json_object *messages; /* the lines of its standard output and error */
	bool timed_out;
	int status; /* as from wait(2) */
};

/* Runs `job` in a child process, for at most `seconds`. The caller frees the two objects. */
struct info_child info_run(void (*job)(const void *argument), const void *argument,
			   unsigned int seconds);
/* For a job: hands over what it has found so far. */
void info_publish(json_object *findings);

/* probe.c */

/* The values of an entry's "status". */
#define INFO_OPENS "opens"
#define INFO_NO_DEVICE "no device"
#define INFO_NOT_LOADED "not loaded"
#define INFO_BAD_PARAMETERS "bad parameters"
#define INFO_FAILS "fails"
#define INFO_CRASHES "crashes"
#define INFO_HANGS "hangs"
#define INFO_PASSED_OVER "passed over"

/* Starts the name of an entry that is proposed for one provider of libfabric. */
#define INFO_FABRIC_PREFIX "ofi-"

/* Tries to open `entry`, and adds the outcome to `result`. */
void info_probe(json_object *result, const DAT_EXT_ENTRY *entry, unsigned int seconds);

/* adapter.c */

json_object *info_describe(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider);

/* single_copy.c */

json_object *info_single_copy(unsigned int seconds);

/* survey.c */

/* Reads dat.conf with no message, since its faults are part of the report. */
const DAT_EXT_CONF *info_read_conf(void);
/* Covers the entries that have one of `names`, or all if that list is empty. It ends with NULL. */
json_object *info_survey(char *const *names, bool with_implicit, unsigned int seconds);
/* Why the file of `report` does not pass, or NULL. */
const char *info_check(json_object *report, bool strict);
/* Whether a program can open `name`. */
bool info_name_opens(json_object *report, const char *name);

/* text.c */

void info_print(json_object *report, bool details);

/* propose.c */

/* A line of dat.conf. One that is not `listed` opens by name only. */
void info_put_entry(FILE *file, const char *name, const char *library, const char *parameters,
		    bool listed);
/* Makes the registry read an entry for each adapter that this machine may have, fastest first. */
const DAT_EXT_CONF *info_read_proposals(void);

/* generate.c */

/* Prints a file, or else an entry for each of `names`. Returns whether any adapter opens. */
bool info_generate(char *const *names, bool as_json, unsigned int seconds);

#endif
