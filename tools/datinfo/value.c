/* SPDX-License-Identifier: BSD-2-Clause */
/* Getting text that came from a file or a provider into JSON, and onto a terminal. */
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

#include "tools/datinfo/datinfo.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define LAST_CHARACTER 0x10ffff

static char *clean(const char *text, bool keep_controls)
{
	char *copy = malloc(strlen(text) * strlen(REPLACEMENT) + 1), *to = copy;

	if (!copy)
		err(EXIT_FAILURE, NULL);
	while (*text) {
		mbstate_t state = { 0 };
		wchar_t c;
		ssize_t length = (ssize_t)mbrtowc(&c, text, MB_CUR_MAX, &state);

		if (length < 0 || c > LAST_CHARACTER)
			to = stpcpy(to, REPLACEMENT);
		else if (!keep_controls && iswcntrl(c))
			*to++ = c == '\t' ? ' ' : '?';
		else
			to = mempcpy(to, text, length);
		text += length < 0 ? 1 : length;
	}
	*to = '\0';
	return copy;
}

json_object *info_string(const char *text)
{
	json_object *string;
	char *copy;

	if (!text)
		return NULL;
	copy = clean(text, true);
	string = json_object_new_string(copy);
	free(copy);
	return string;
}

/* The names of attributes come from providers too. */
void info_set(json_object *object, const char *key, const char *text)
{
	char *copy = clean(key, true);

	json_object_object_add(object, copy, info_string(text));
	free(copy);
}

void info_set_number(json_object *object, const char *key, int64_t number)
{
	json_object_object_add(object, key, json_object_new_int64(number));
}

void info_set_flag(json_object *object, const char *key, bool flag)
{
	json_object_object_add(object, key, json_object_new_boolean(flag));
}

json_object *info_add_object(json_object *object, const char *key)
{
	json_object_object_add(object, key, json_object_new_object());
	return json_object_object_get(object, key);
}

json_object *info_add_array(json_object *object, const char *key)
{
	json_object_object_add(object, key, json_object_new_array());
	return json_object_object_get(object, key);
}

const char *info_get(json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key));
}

bool info_is(json_object *object, const char *key, const char *text)
{
	const char *value = info_get(object, key);

	return value && !strcmp(value, text);
}

size_t info_length(json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

__attribute__((format(printf, 1, 0))) static char *vformat(const char *format, va_list args)
{
	char *text;

	if (vasprintf(&text, format, args) < 0)
		err(EXIT_FAILURE, NULL);
	return text;
}

char *info_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = vformat(format, args);
	va_end(args);
	return text;
}

void info_line(const char *format, ...)
{
	char *text, *line;
	va_list args;

	va_start(args, format);
	text = vformat(format, args);
	va_end(args);
	line = clean(text, false);
	puts(line);
	free(line);
	free(text);
}
