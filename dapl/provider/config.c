/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Field 7 of a dat.conf entry, [interface | address | host | device] [port] [key=value ...], and
 * the environment variables that override it.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "dapl/provider/provider.h"
#include "dapl/net/net.h"

enum {
	MAX_PORT = 65535
};

/* The core's own, which follows each transport's. */
static const struct adapl_param ports_param = {
	"ports", "", NULL, "LOW-HIGH: generate qualifiers there, not in ip_local_port_range"
};

/* Returns NULL after the last. */
static const struct adapl_param *next_param(const struct adapl_transport *ops,
					    const struct adapl_param *param)
{
	if (param == &ports_param)
		return NULL;
	param = param ? param + 1 : ops->params;
	return param->key ? param : &ports_param;
}

static const char **slot_of(struct adapl_ia *ia, const struct adapl_param *param)
{
	return param == &ports_param ? &ia->ports_text : &ia->config.value[param - ia->ops->params];
}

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

	for (const struct adapl_param *param = NULL; (param = next_param(ia->ops, param));) {
		size_t used = strlen(known);

		(void)snprintf(known + used, sizeof(known) - used, "%s%s", used ? ", " : "",
			       param->key);
	}
	adapl_log(ia, ADAPL_LOG_ERROR, "unknown parameter '%s'; the %s provider takes %s", key,
		  ia->ops->name, known);
	return EINVAL;
}

/* `variable` is where the value came from, or NULL for the entry. */
static int check_value(struct adapl_ia *ia, const struct adapl_param *param, const char *value,
		       const char *variable)
{
	const char *expected = param->choices;

	if (param == &ports_param) {
		if (!*value || !adapl_ports_parse(value, &ia->ports))
			return 0;
		expected = "LOW-HIGH, from 1024 to 65535";
	} else if (!expected || is_choice(expected, value)) {
		return 0;
	}
	if (variable)
		adapl_log(ia, ADAPL_LOG_ERROR, "%s takes %s, not '%s'", variable, expected, value);
	else
		adapl_log(ia, ADAPL_LOG_ERROR, "parameter '%s' takes %s, not '%s'", param->key,
			  expected, value);
	return EINVAL;
}

static int set_value(struct adapl_ia *ia, const char *key, const char *value)
{
	const struct adapl_param *param = next_param(ia->ops, NULL);
	const char **slot;

	while (param && strcmp(param->key, key) != 0)
		param = next_param(ia->ops, param);
	if (!param)
		return unknown_key(ia, key);
	if (check_value(ia, param, value, NULL))
		return EINVAL;
	slot = slot_of(ia, param);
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

static int parse_entry(struct adapl_ia *ia)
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
	return 0;
}

/* Sets `*value` if the variable is not empty. It is copied, since the environment may change. */
static int override(struct adapl_ia *ia, const char *name, const char **value)
{
	const char *text = secure_getenv(name);
	struct adapl_override *copy;
	char *end;

	if (!text || !*text)
		return 0;
	copy = malloc(sizeof(*copy) + strlen(name) + strlen(text) + 2);
	if (!copy)
		return ENOMEM;
	end = stpcpy(copy->name, name) + 1;
	*value = copy->value = memcpy(end, text, strlen(text) + 1);
	copy->next = ia->overrides;
	ia->overrides = copy;
	adapl_log(ia, ADAPL_LOG_UTIL, "%s=%s", name, *value);
	return 0;
}

static int override_param(struct adapl_ia *ia, const struct adapl_param *param)
{
	const char *value = NULL;
	char name[64];
	int err;

	(void)snprintf(name, sizeof(name), "ANYDAPL_%s", param->key);
	/* toupper() follows the program's locale. */
	for (char *c = name; *c; c++)
		if (*c >= 'a' && *c <= 'z')
			*c = (char)(*c - 'a' + 'A');
	err = override(ia, name, &value);
	if (err || !value)
		return err;
	*slot_of(ia, param) = value;
	return check_value(ia, param, value, name);
}

/* The entry's device may be missing because its interface is missing or down. */
static int inherit_interface(struct adapl_ia *ia, const char *replaced)
{
	char *rest, *word;
	int err;

	ia->replaced_text = strdup(replaced);
	if (!ia->replaced_text)
		return ENOMEM;
	word = strtok_r(ia->replaced_text, " \t", &rest);
	err = word ? adapl_interface_check(word) : ENODEV;
	if (!err)
		ia->config.netdev = word;
	return adapl_is_shortage(err) ? err : 0;
}

static int choose_interface(struct adapl_ia *ia, const char *replaced)
{
	struct adapl_config *config = &ia->config;
	int err = override(ia, "ANYDAPL_INTERFACE", &config->netdev);

	if (config->netdev) {
		config->where = config->netdev;
		config->port = 0;
		return 0;
	}
	config->netdev = config->where;
	/* In OFA dapl it names the network of the sockets, which need have no RDMA device. */
	if (!err)
		err = override(ia, "DAPL_SCM_NETDEV", &config->netdev);
	return err || config->netdev || !replaced ? err : inherit_interface(ia, replaced);
}

int adapl_config_parse(struct adapl_ia *ia, const char *replaced)
{
	int err = parse_entry(ia);

	if (err)
		return err;
	for (const struct adapl_param *param = NULL; (param = next_param(ia->ops, param));) {
		err = override_param(ia, param);
		if (err)
			return err;
		if (!*slot_of(ia, param))
			*slot_of(ia, param) = param->fallback;
	}
	ia->config.context = ia->ops->context;
	return choose_interface(ia, replaced);
}

void adapl_config_free(struct adapl_ia *ia)
{
	while (ia->overrides) {
		struct adapl_override *next = ia->overrides->next;

		free(ia->overrides);
		ia->overrides = next;
	}
	free(ia->replaced_text);
	free(ia->config_text);
}

/* Those with a list of choices have been checked here. */
void adapl_config_log_overrides(const struct adapl_ia *ia)
{
	for (size_t i = 0; ia->ops->params[i].key; i++) {
		const char *variable = adapl_config_source(ia, ia->config.value[i]);

		if (variable && !ia->ops->params[i].choices)
			adapl_log(ia, ADAPL_LOG_ERROR, "parameter '%s' is set by %s",
				  ia->ops->params[i].key, variable);
	}
}

/* The registry finds this through any provider that is linked to the core. */
DAT_RETURN dat_provider_params(const DAT_PROVIDER *provider, DAT_COUNT capacity, DAT_COUNT *count,
			       DAT_EXT_PARAM *params)
{
	const struct adapl_instance *instance = adapl_instance_find(provider->device_name);

	if (!instance)
		return adapl_error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);
	*count = 0;
	for (const struct adapl_param *param = NULL;
	     (param = next_param(&instance->transport, param));) {
		if (*count < capacity)
			params[*count] = (DAT_EXT_PARAM){ param->key, param->fallback,
							  param->choices, param->help };
		++*count;
	}
	return DAT_SUCCESS;
}
