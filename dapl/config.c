/* SPDX-License-Identifier: BSD-2-Clause */
/* Field 7 of a dat.conf entry: [interface | address | host | device] [port] [key=value ...] */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "dapl/ia.h"

enum {
	MAX_PORT = 65535
};

static bool is_choice(const char *choices, const char *value)
{
	for (;;) {
		size_t length = strcspn(choices, "|");

		if (length == strlen(value) && !strncmp(choices, value, length))
			return true;
		if (!choices[length])
			return false;
		choices += length + 1;
	}
}

static int unknown_key(struct adapl_ia *ia, const char *key)
{
	char known[256] = "";

	for (const struct adapl_param *param = ia->ops->params; param->key; param++) {
		size_t used = strlen(known);

		(void)snprintf(known + used, sizeof(known) - used, "%s%s", used ? ", " : "",
			       param->key);
	}
	adapl_log(ia, ADAPL_LOG_ERROR, "unknown parameter '%s'; the %s provider takes %s", key,
		  ia->ops->name, *known ? known : "none");
	return EINVAL;
}

static int set_value(struct adapl_ia *ia, const char *key, const char *value)
{
	const struct adapl_param *param = ia->ops->params;
	const char **slot;

	while (param->key && strcmp(param->key, key) != 0)
		param++;
	if (!param->key)
		return unknown_key(ia, key);
	if (param->choices && !is_choice(param->choices, value)) {
		adapl_log(ia, ADAPL_LOG_ERROR, "parameter '%s' takes %s, not '%s'", key,
			  param->choices, value);
		return EINVAL;
	}
	slot = &ia->config.value[param - ia->ops->params];
	if (*slot && strcmp(*slot, value) != 0) {
		adapl_log(ia, ADAPL_LOG_ERROR, "parameter '%s' is both '%s' and '%s'", key, *slot,
			  value);
		return EINVAL;
	}
	*slot = value;
	return 0;
}

static int set_positional(struct adapl_ia *ia, const char *word, bool *has_port)
{
	bool number = !word[strspn(word, "0123456789")];
	unsigned long port = strtoul(word, NULL, 10);

	if (!*has_port && !number && !ia->config.where) {
		ia->config.where = word;
		return 0;
	}
	if (!*has_port && number && port <= MAX_PORT) {
		ia->config.port = port;
		*has_port = true;
		return 0;
	}
	adapl_log(
		ia, ADAPL_LOG_ERROR,
		"unexpected '%s' in the parameters; they are [interface, address, host or device] [port] [key=value ...]",
		word);
	return EINVAL;
}

int adapl_config_parse(struct adapl_ia *ia)
{
	bool has_port = false;
	char *rest, *word;

	ia->config_text = strdup(ia->instance->params);
	if (!ia->config_text)
		return ENOMEM;
	for (word = strtok_r(ia->config_text, " \t", &rest); word;
	     word = strtok_r(NULL, " \t", &rest)) {
		char *equals = strchr(word, '=');
		int err;

		if (equals)
			*equals = '\0';
		err = equals ? set_value(ia, word, equals + 1) :
			       set_positional(ia, word, &has_port);
		if (err)
			return err;
	}
	for (size_t i = 0; ia->ops->params[i].key; i++)
		if (!ia->config.value[i])
			ia->config.value[i] = ia->ops->params[i].fallback;
	return 0;
}

/* The registry finds this through any provider that is linked to the core. */
DAT_RETURN dat_provider_params(const DAT_PROVIDER *provider, DAT_COUNT capacity, DAT_COUNT *count,
			       DAT_EXT_PARAM *params)
{
	const struct adapl_instance *instance = adapl_instance_find(provider->device_name);
	const struct adapl_param *param;

	if (!instance)
		return adapl_error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);
	for (*count = 0, param = instance->transport.params; param->key; param++, ++*count)
		if (*count < capacity)
			params[*count] = (DAT_EXT_PARAM){ param->key, param->fallback,
							  param->choices, param->help };
	return DAT_SUCCESS;
}
