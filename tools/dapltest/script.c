/* SPDX-License-Identifier: BSD-2-Clause */
/* Splits a script file into arguments. */
#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "tools/common/parse.h"
#include "tools/dapltest/options.h"

enum {
	MAX_SIZE = 65536,
	MAX_WORDS = 1024
};

static char *load(const char *path)
{
	static char text[MAX_SIZE + 1];
	FILE *file = fopen(path, "r");
	size_t size;

	if (!file)
		err(EXIT_USAGE, "%s", path);
	size = fread(text, 1, sizeof(text), file);
	if (ferror(file))
		err(EXIT_USAGE, "%s", path);
	fclose(file);
	if (memchr(text, 0, size))
		errx(EXIT_USAGE, "%s: holds NUL bytes; if it is UTF-16, save it as UTF-8", path);
	if (size > MAX_SIZE)
		errx(EXIT_USAGE, "%s: longer than %d bytes", path, MAX_SIZE);
	return text;
}

/* The length of the separator at `text`, or 0. */
static size_t separator(const char *text)
{
	/* A continued line, a no-break space, a byte-order mark. */
	static const char *const others[] = { "\\\n", "\\\r", "\xc2\xa0", "\xef\xbb\xbf" };

	for (size_t i = 0; i < sizeof(others) / sizeof(others[0]); i++)
		if (!strncmp(text, others[i], strlen(others[i])))
			return strlen(others[i]);
	return isspace((unsigned char)*text) ? 1 : 0;
}

/* Terminates the word at `text` in place, without its quotes, and returns what follows it. */
static char *cut_word(const char *path, char *text)
{
	char *end = text;

	while (*text && !separator(text)) {
		const char stops[] = { *text, '\r', '\n', 0 };
		size_t length;

		if (*text != '"' && *text != '\'') {
			*end++ = *text++;
			continue;
		}
		length = strcspn(++text, stops);
		if (text[length] != stops[0])
			errx(EXIT_USAGE, "%s: no closing quote after %c%.*s", path, stops[0],
			     (int)length, text);
		memmove(end, text, length);
		end += length;
		text += length + 1;
	}
	text += separator(text);
	*end = 0;
	return text;
}

static void append(char **words, int *count, char *word)
{
	if (*count > MAX_WORDS)
		errx(EXIT_USAGE, "more than %d arguments", MAX_WORDS);
	words[(*count)++] = word;
}

char **dt_read_script(const char *path, char *program, char **rest, int *argc)
{
	static char *words[MAX_WORDS + 2];
	char *text;

	if (words[0])
		errx(EXIT_USAGE, "only one script file may be given");
	*argc = 0;
	append(words, argc, program);
	for (text = load(path); *text;) {
		if (separator(text)) {
			text += separator(text);
		} else if (*text == '#') {
			text += strcspn(text, "\r\n");
		} else {
			append(words, argc, text);
			text = cut_word(path, text);
		}
	}
	if (*argc == 1)
		errx(EXIT_USAGE, "%s: holds no arguments", path);
	while (*rest)
		append(words, argc, *rest++);
	return words;
}
