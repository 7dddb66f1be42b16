/* SPDX-License-Identifier: BSD-2-Clause */
/* Fuzzes the dat.conf parser. What it accepts must read the same when written out again. */
#include <string.h>

#include "dat/registry.h"
#include "test/fuzz/fuzz.h"

/* Quoting may double an entry, which has to stay within the limit on a line. */
enum {
	MAX_REWRITTEN = 7000
};

static DAT_EXT_CONF parse(const char *text, size_t size)
{
	DAT_EXT_CONF conf = { .path = "fuzzed" };

	REQUIRE(!datr_parse(&conf, text, size));
	return conf;
}

static void put_quoted(FILE *file, const char *text)
{
	fputc('"', file);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', file);
		fputc(*text, file);
	}
	fputs("\" ", file);
}

static DAT_EXT_CONF rewrite(const DAT_EXT_ENTRY *entry)
{
	DAT_EXT_CONF again;
	size_t size;
	char *text;
	FILE *file = open_memstream(&text, &size);

	REQUIRE(file);
	put_quoted(file, entry->info.ia_name);
	fprintf(file, "u%u.%u %sthreadsafe default ", entry->info.dapl_version_major,
		entry->info.dapl_version_minor, entry->info.is_thread_safe ? "" : "non");
	put_quoted(file, entry->library);
	put_quoted(file, entry->provider_version);
	put_quoted(file, entry->parameters);
	fclose(file);
	again = parse(text, size);
	free(text);
	return again;
}

static void check_entry(const DAT_EXT_ENTRY *entry)
{
	DAT_EXT_ENTRY *again;
	DAT_EXT_CONF conf;

	REQUIRE(memchr(entry->info.ia_name, '\0', sizeof(entry->info.ia_name)));
	REQUIRE(*entry->info.ia_name && *entry->library);
	if (strlen(entry->library) + strlen(entry->provider_version) + strlen(entry->parameters) >
	    MAX_REWRITTEN)
		return;
	conf = rewrite(entry);
	again = conf.entries;
	REQUIRE(again && !again->next && !conf.faults);
	REQUIRE(!memcmp(&again->info, &entry->info, sizeof(entry->info)));
	REQUIRE(!strcmp(again->library, entry->library));
	REQUIRE(!strcmp(again->provider_version, entry->provider_version));
	REQUIRE(!strcmp(again->parameters, entry->parameters));
	free(again);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	DAT_EXT_CONF conf = parse((const char *)data, size);

	while (conf.entries) {
		DAT_EXT_ENTRY *entry = conf.entries;

		conf.entries = entry->next;
		REQUIRE(!entry->next || entry->next->line > entry->line);
		check_entry(entry);
		free(entry);
	}
	while (conf.faults) {
		DAT_EXT_FAULT *fault = conf.faults;

		conf.faults = fault->next;
		REQUIRE(fault->path == conf.path && fault->line && *fault->cause);
		REQUIRE(!fault->next || fault->next->line > fault->line);
		free(fault);
	}
	return 0;
}
