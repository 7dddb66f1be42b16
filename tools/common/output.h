/* SPDX-License-Identifier: BSD-2-Clause */
/* Results, as text and as JSON. Those that can fail end the program with a message. */
#ifndef TOOL_OUTPUT_H
#define TOOL_OUTPUT_H

#include <json-c/json.h>
#include <stdint.h>

void tool_flush(void);

json_object *tool_json_object(void);
/* Returns `value`. */
json_object *tool_json_add(json_object *object, const char *key, json_object *value);
void tool_json_text(json_object *object, const char *key, const char *text);
void tool_json_count(json_object *object, const char *key, uint64_t count);
void tool_json_figure(json_object *object, const char *key, double figure);
/* Appends an empty object to the array `key` of `object`, and returns it. */
json_object *tool_json_entry(json_object *object, const char *key);
void tool_json_require_utf8(json_object *json);
void tool_json_print(json_object *json);
/* Prints and frees `json`, and flushes the output. */
void tool_json_finish(json_object *json);

#endif
