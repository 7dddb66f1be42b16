/* SPDX-License-Identifier: BSD-2-Clause */
/* The attributes of an open adapter. */
#include <netdb.h>
#include <stdlib.h>

#include "tools/datinfo/datinfo.h"

static void add_address(json_object *adapter, const struct sockaddr *address)
{
	char host[NI_MAXHOST];
	bool known = address && !getnameinfo(address, sizeof(struct sockaddr_in6), host,
					     sizeof(host), NULL, 0, NI_NUMERICHOST);

	info_set(adapter, "address", known ? host : NULL);
}

static bool is_host_only(const struct sockaddr *address, const DAT_PROVIDER_ATTR *provider)
{
	const char *transport = dat_ext_provider_attr(provider, "DAT_IB_PROVIDER_NAME");
	const struct sockaddr_in6 *in6 = (const struct sockaddr_in6 *)address;
	const struct sockaddr_in *in = (const struct sockaddr_in *)address;

	if (transport && !strcmp(transport, "shm"))
		return true;
	if (address && address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&in6->sin6_addr);
	return address && address->sa_family == AF_INET &&
	       ntohl(in->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* Other vendors have only the flag of the InfiniBand extensions, which means 4 bytes, native. */
static void add_immediate(json_object *immediate, const DAT_PROVIDER_ATTR *provider)
{
	const char *size = dat_ext_provider_attr(provider, DAT_ATTR_IMMED_DATA_SIZE);
	const char *mode = dat_ext_provider_attr(provider, DAT_ATTR_IMMED_DATA_MODE);
	const char *flag = dat_ext_provider_attr(provider, DAT_IB_ATTR_IMMED_DATA);

	if (!size || !mode) {
		bool has = flag && !strcmp(flag, "TRUE");

		size = has ? "4" : "0";
		mode = has ? "native" : "none";
	}
	info_set_number(immediate, "size", strtol(size, NULL, 10));
	info_set(immediate, "mode", mode);
}

static void set_unless_empty(json_object *object, const char *key, const char *text)
{
	info_set(object, key, text && *text ? text : NULL);
}

static void add_security(json_object *security, const DAT_PROVIDER_ATTR *provider)
{
	info_set(security, "mode", dat_ext_provider_attr(provider, DAT_ATTR_SECURITY));
	set_unless_empty(security, "key", dat_ext_provider_attr(provider, DAT_ATTR_KEY_FILE));
	set_unless_empty(security, "fingerprint",
			 dat_ext_provider_attr(provider, DAT_ATTR_KEY_FINGERPRINT));
	set_unless_empty(security, "fault", dat_ext_provider_attr(provider, DAT_ATTR_KEY_FAULT));
}

static void add_limits(json_object *limits, const DAT_IA_ATTR *ia,
		       const DAT_PROVIDER_ATTR *provider)
{
#define LIMIT(attr, member) info_set_number(limits, #member, (attr)->member)
	LIMIT(ia, max_message_size);
	LIMIT(ia, max_rdma_size);
	LIMIT(provider, max_private_data_size);
	LIMIT(ia, max_eps);
	LIMIT(ia, max_dto_per_ep);
	LIMIT(ia, max_iov_segments_per_dto);
	LIMIT(ia, max_iov_segments_per_rdma_read);
	LIMIT(ia, max_iov_segments_per_rdma_write);
	LIMIT(ia, max_rdma_read_per_ep_in);
	LIMIT(ia, max_rdma_read_per_ep_out);
	LIMIT(ia, max_rdma_read_in);
	LIMIT(ia, max_rdma_read_out);
	LIMIT(ia, max_evds);
	LIMIT(ia, max_evd_qlen);
	LIMIT(ia, max_pzs);
	LIMIT(ia, max_lmrs);
	LIMIT(ia, max_lmr_block_size);
	LIMIT(ia, max_rmrs);
	LIMIT(ia, max_srqs);
	LIMIT(ia, max_ep_per_srq);
	LIMIT(ia, max_recv_per_srq);
#undef LIMIT
}

static void add_named(json_object *attributes, const DAT_NAMED_ATTR *list, DAT_COUNT count)
{
	for (DAT_COUNT i = 0; i < count; i++)
		info_set(attributes, list[i].name, list[i].value);
}

json_object *info_describe(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider)
{
	json_object *adapter = json_object_new_object(), *attributes;

	info_set(adapter, "provider", provider->provider_name);
	add_address(adapter, ia->ia_address_ptr);
	info_set_flag(adapter, "host_only", is_host_only(ia->ia_address_ptr, provider));
	add_immediate(info_add_object(adapter, "immediate_data"), provider);
	add_security(info_add_object(adapter, "security"), provider);
	add_limits(info_add_object(adapter, "limits"), ia, provider);
	attributes = info_add_object(adapter, "attributes");
	add_named(attributes, provider->provider_specific_attr,
		  provider->num_provider_specific_attr);
	add_named(attributes, ia->transport_attr, ia->num_transport_attr);
	add_named(attributes, ia->vendor_attr, ia->num_vendor_attr);
	return adapter;
}
