/* SPDX-License-Identifier: BSD-2-Clause */
/* The syntax of dat.conf(5). */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "dat/registry.h"

#define LINE_LIMIT 16384
/* Limits the messages if a file that is not a dat.conf is read by mistake. */
#define FAULT_LIMIT 100
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum field {
	NAME,
	API,
	THREADS,
	DEFAULT,
	LIBRARY,
	PROVIDER_ID,
	INSTANCE,
	PLATFORM,
	NUM_FIELDS
};

/* One entry, which backslashes may spread over several lines. */
struct line {
	size_t length;
	bool continued, lacks_memory;
	unsigned int num_fields;
	const char *field[NUM_FIELDS];
	bool quoted[NUM_FIELDS];
	char cause[256];
	size_t used;
	char text[LINE_LIMIT + NUM_FIELDS];
};

struct span {
	const char *at;
	const char *end;
};

__attribute__((format(printf, 2, 3))) static bool refuse(struct line *line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(line->cause, sizeof(line->cause), format, args);
	va_end(args);
	return false;
}

static bool starts_with(struct span s, const char *prefix)
{
	size_t length = strlen(prefix);

	return (size_t)(s.end - s.at) >= length && !memcmp(s.at, prefix, length);
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\f' || c == '\v';
}

/* Takes one character of UTF-8, or else one byte, as of Windows-1252. */
static unsigned int next_character(const unsigned char **text)
{
	const unsigned char *c = *text;
	unsigned int code = *c++;
	int more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : code >= 0xc0;

	if (more && (*c & 0xc0) == 0x80)
		for (code &= 0x3fU >> more; more && (*c & 0xc0) == 0x80; more--)
			code = code << 6 | (*c++ & 0x3f);
	*text = c;
	return code;
}

/* Word processors and web pages substitute characters that only look like quotes or spaces. */
static bool check_lookalikes(struct line *line, const char *field)
{
	const unsigned char *text = (const unsigned char *)field;

	if (*text == '\'')
		return refuse(line, "single quotes do not quote; use \"");
	while (*text) {
		unsigned int c = next_character(&text);

		if ((c >= 0x2018 && c <= 0x201f) || (c >= 0x91 && c <= 0x94) || c == 0x84 ||
		    c == 0xab || c == 0xbb)
			return refuse(line, "curly quote; use a plain \"");
		if (c == 0xa0 || (c >= 0x2000 && c <= 0x200f) || c == 0x202f || c == 0x2060 ||
		    c == 0x3000 || c == 0xfeff)
			return refuse(line, "no-break or other special space; use a plain one");
	}
	return true;
}

/* Control characters are invisible, and would give a name that no program asks for. */
static bool check_controls(struct line *line, const char *field)
{
	for (const char *c = field; *c; c++)
		if (((unsigned char)*c < ' ' && *c != '\t') || *c == '\x7f')
			return refuse(line, "control character %#04x, as of a terminal's colours",
				      *c);
	return true;
}

static bool at_continuation(struct span s)
{
	return s.end - s.at == 1 && *s.at == '\\';
}

static bool at_field_end(struct span s)
{
	return s.at == s.end || is_blank(*s.at) || *s.at == '"' || at_continuation(s);
}

static bool read_bare(struct line *line, struct span *s)
{
	const char *field = &line->text[line->used];

	while (!at_field_end(*s))
		line->text[line->used++] = *s->at++;
	line->text[line->used++] = '\0';
	return check_lookalikes(line, field);
}

static bool read_quoted(struct line *line, struct span *s)
{
	for (s->at++; s->at < s->end && *s->at != '"'; s->at++) {
		if (*s->at == '\\' && s->at + 1 < s->end)
			s->at++;
		line->text[line->used++] = *s->at;
	}
	if (s->at == s->end)
		return refuse(line, "a quote is not closed on this line");
	line->text[line->used++] = '\0';
	s->at++;
	if (at_field_end(*s) || *s->at == '#')
		return true;
	return read_bare(line, s) && refuse(line, "text follows a closing quote with no space");
}

/* Adds the fields of one line of the file. */
static bool split(struct line *line, struct span s)
{
	line->continued = false;
	line->length += s.end - s.at;
	if (line->length > LINE_LIMIT)
		return refuse(line, "the line is longer than %d bytes", LINE_LIMIT);
	if (memchr(s.at, '\0', s.end - s.at))
		return refuse(line, "the line holds a NUL byte");
	while (s.at < s.end && is_blank(s.end[-1]))
		s.end--;

	for (;;) {
		const char *field = &line->text[line->used];
		bool quoted;

		while (s.at < s.end && is_blank(*s.at))
			s.at++;
		if (s.at == s.end || *s.at == '#')
			return true;
		if (at_continuation(s)) {
			/*
			 * A stray backslash after a complete entry must not join the next entry to
			 * it.
			 */
			line->continued = line->num_fields < NUM_FIELDS;
			return true;
		}
		quoted = *s.at == '"';
		if (!(quoted ? read_quoted(line, &s) : read_bare(line, &s)))
			return false;
		if (!check_controls(line, field))
			return false;
		if (line->num_fields == NUM_FIELDS)
			return refuse(line, "more than 8 fields; quote any that holds a space");
		line->quoted[line->num_fields] = quoted;
		line->field[line->num_fields++] = field;
	}
}

/* Reads up to nine digits that `terminator` follows, and returns what comes after it. */
static const char *parse_number(const char *text, char terminator, DAT_UINT32 *number)
{
	size_t digits = strspn(text, "0123456789");

	if (!digits || digits > 9 || text[digits] != terminator)
		return NULL;
	*number = strtoul(text, NULL, 10);
	return text + digits + 1;
}

static bool parse_version(const char *text, DAT_UINT32 *major, DAT_UINT32 *minor)
{
	text = parse_number(text, '.', major);
	return text && parse_number(text, '\0', minor);
}

/* The numbers are not used, but their absence shows that a field is missing. */
static bool is_provider_id(const char *text)
{
	DAT_UINT32 major, minor;

	for (const char *dot = strchr(text, '.'); dot; dot = strchr(dot + 1, '.'))
		if (parse_version(dot + 1, &major, &minor))
			return true;
	return false;
}

/* Reads `keyword` or its opposite, which starts with "non". */
static bool parse_flag(struct line *line, enum field field, const char *keyword, bool *flag)
{
	const char *text = line->field[field];

	*flag = strncasecmp(text, "non", 3) != 0;
	if (!strcasecmp(*flag ? text : text + 3, keyword))
		return true;
	return refuse(line, "field %d is \"%.64s\", not %s or non%s", field + 1, text, keyword,
		      keyword);
}

static bool check_shape(struct line *line)
{
	if (line->num_fields < PLATFORM)
		return refuse(line, "only %u of the 7 or 8 fields of an entry", line->num_fields);
	if (line->num_fields == NUM_FIELDS && !line->quoted[INSTANCE] && !line->quoted[PLATFORM])
		return refuse(line, "the last two fields may be one; put quotes around field 7");
	if (!*line->field[NAME])
		return refuse(line, "the name is empty");
	if (strlen(line->field[NAME]) >= DAT_NAME_MAX_LENGTH)
		return refuse(line, "the name is longer than %d bytes", DAT_NAME_MAX_LENGTH - 1);
	if (!*line->field[LIBRARY])
		return refuse(line, "the library is empty");
	return true;
}

static DAT_EXT_ENTRY *new_entry(const struct line *line, const DAT_PROVIDER_INFO *info)
{
	DAT_EXT_ENTRY *entry = calloc(1, sizeof(*entry) + line->used);
	const char *text;

	if (!entry)
		return NULL;
	text = memcpy(entry + 1, line->text, line->used);
	entry->info = *info;
	entry->library = text + (line->field[LIBRARY] - line->text);
	entry->provider_version = text + (line->field[PROVIDER_ID] - line->text);
	entry->parameters = text + (line->field[INSTANCE] - line->text);
	return entry;
}

static bool interpret(struct line *line, DAT_EXT_ENTRY **entry)
{
	DAT_PROVIDER_INFO info = { 0 };
	bool thread_safe, is_default;
	const char *api;

	if (!check_shape(line))
		return false;
	api = line->field[API];
	if (!strspn(api, "uUkK") ||
	    !parse_version(api + 1, &info.dapl_version_major, &info.dapl_version_minor))
		return refuse(line, "field 2 is \"%.64s\", not a version such as u2.0", api);
	if (!parse_flag(line, THREADS, "threadsafe", &thread_safe) ||
	    !parse_flag(line, DEFAULT, "default", &is_default))
		return false;
	if (!is_provider_id(line->field[PROVIDER_ID]))
		return refuse(line, "field 6 is \"%.64s\", not of the form vendor.major.minor",
			      line->field[PROVIDER_ID]);

	memcpy(info.ia_name, line->field[NAME], strlen(line->field[NAME]));
	info.is_thread_safe = thread_safe ? DAT_TRUE : DAT_FALSE;
	*entry = new_entry(line, &info);
	if (!*entry)
		line->lacks_memory = true;
	else if (strspn(api, "kK"))
		(*entry)->use = DAT_EXT_ENTRY_KERNEL;
	else if (!is_default)
		(*entry)->use = DAT_EXT_ENTRY_NONDEFAULT;
	else if (line->num_fields > PLATFORM && !strcasecmp(line->field[PLATFORM], "unlisted"))
		(*entry)->use = DAT_EXT_ENTRY_UNLISTED;
	return true;
}

/* Takes a line that ends in LF, CR LF or CR. Concatenated files have byte order marks inside. */
static struct span next_line(struct span *file)
{
	struct span line;

	if (starts_with(*file, BYTE_ORDER_MARK))
		file->at += strlen(BYTE_ORDER_MARK);
	line.at = file->at;
	while (file->at < file->end && *file->at != '\n' && *file->at != '\r')
		file->at++;
	line.end = file->at;
	if (file->at < file->end)
		file->at += starts_with(*file, "\r\n") ? 2 : 1;
	return line;
}

static bool is_wide_text(struct span file)
{
	return starts_with(file, "\xff\xfe") || starts_with(file, "\xfe\xff") ||
	       (file.end - file.at >= 4 &&
		((!file.at[0] && !file.at[2]) || (!file.at[1] && !file.at[3])));
}

int datr_add_fault(DAT_EXT_CONF *conf, unsigned int line, const char *cause)
{
	DAT_EXT_FAULT **link = &conf->faults;
	unsigned int count = 0;
	size_t size;

	for (; *link; link = &(*link)->next)
		count++;
	if (count > FAULT_LIMIT)
		return 0;
	if (count == FAULT_LIMIT)
		cause = "too many bad lines; this one and any later ones are not explained";
	size = strlen(cause) + 1;
	*link = malloc(sizeof(**link) + size);
	if (!*link)
		return ENOMEM;
	**link = (DAT_EXT_FAULT){ .line = line,
				  .cause = memcpy(*link + 1, cause, size),
				  .path = conf->path };
	return 0;
}

int datr_parse(DAT_EXT_CONF *conf, const char *text, size_t size)
{
	struct span file = { text, text + size };
	DAT_EXT_ENTRY **tail = &conf->entries;
	unsigned int number = 0;
	struct line line;

	if (is_wide_text(file))
		return datr_add_fault(conf, 1, "the file is UTF-16 or binary; save it as UTF-8");
	while (file.at < file.end) {
		unsigned int first = number + 1;
		bool good;

		memset(&line, 0, offsetof(struct line, text));
		do {
			number++;
			good = split(&line, next_line(&file));
		} while (good && line.continued && file.at < file.end);

		if (good && line.num_fields)
			good = interpret(&line, tail);
		if (line.lacks_memory || (!good && datr_add_fault(conf, first, line.cause)))
			return ENOMEM;
		if (*tail) {
			(*tail)->path = conf->path;
			(*tail)->line = conf->path ? first : 0;
			tail = &(*tail)->next;
		}
	}
	return 0;
}
