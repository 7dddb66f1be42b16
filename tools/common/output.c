/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds and prints JSON. */
#include <err.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/output.h"

#define LAST_CHARACTER 0x10ffff

void tool_flush(void)
{
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the results");
}

json_object *tool_json_object(void)
{
	json_object *object = json_object_new_object();

	if (!object)
		errx(EXIT_FAILURE, "out of memory");
	return object;
}

json_object *tool_json_add(json_object *object, const char *key, json_object *value)
{
	if (!value || json_object_object_add(object, key, value))
		errx(EXIT_FAILURE, "out of memory");
	return value;
}

void tool_json_text(json_object *object, const char *key, const char *text)
{
	tool_json_add(object, key, json_object_new_string(text));
}

void tool_json_count(json_object *object, const char *key, uint64_t count)
{
	tool_json_add(object, key, json_object_new_int64((int64_t)count));
}

void tool_json_figure(json_object *object, const char *key, double figure)
{
	char text[32];

	snprintf(text, sizeof(text), "%.6g", figure);
	tool_json_add(object, key, json_object_new_double_s(figure, text));
}

json_object *tool_json_entry(json_object *object, const char *key)
{
	json_object *entry = tool_json_object();

	if (json_object_array_add(json_object_object_get(object, key), entry))
		errx(EXIT_FAILURE, "out of memory");
	return entry;
}

static bool is_utf8(const char *text)
{
	iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
	char *from = (char *)text;
	size_t left = strlen(text);
	bool valid = true;

	if (decoder == (iconv_t)-1)
		err(EXIT_FAILURE, "cannot decode UTF-8");
	while (valid && left) {
		wchar_t character = 0;
		char *to = (char *)&character;
		size_t room = sizeof(character);

		iconv(decoder, &from, &left, &to, &room);
		valid = !room && character <= LAST_CHARACTER;
	}
	iconv_close(decoder);
	return valid;
}

/* json-c copies a string's bytes as they are, but JSON is UTF-8. */
void tool_json_require_utf8(json_object *json)
{
	if (!is_utf8(json_object_to_json_string(json)))
		errx(EXIT_FAILURE, "JSON cannot hold an adapter or host name that is not UTF-8");
}

void tool_json_print(json_object *json)
{
	const int style =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	const char *text = json_object_to_json_string_ext(json, style);

	if (!text)
		errx(EXIT_FAILURE, "out of memory");
	puts(text);
}

void tool_json_finish(json_object *json)
{
	tool_json_print(json);
	tool_flush();
	json_object_put(json);
}
