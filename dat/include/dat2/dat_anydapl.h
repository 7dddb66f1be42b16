/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What anydapl offers beyond DAT 2.0 and its InfiniBand extensions. The providers' part is inline
 * over dat_extension_op(), and works with any registry. The last part needs anydapl's libdat2.
 */
#ifndef DAT_ANYDAPL_H
#define DAT_ANYDAPL_H

#include <netinet/in.h>
#include <stdint.h>
#include <string.h>

#include <dat2/udat.h>
#include <dat2/dat_ib_extensions.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Provider-specific attributes. These two hold a byte count and native, emulated or none. */
#define DAT_ATTR_IMMED_DATA_SIZE "DAT_IMMED_DATA_SIZE"
#define DAT_ATTR_IMMED_DATA_MODE "DAT_IMMED_DATA_MODE"
/* Who may connect. tls: holders of the key. user: the same user. none: anybody. */
#define DAT_ATTR_SECURITY "DAT_SECURITY"
/* With tls. The fingerprint is empty if there is no key yet, and the fault if the key is usable. */
#define DAT_ATTR_KEY_FILE "DAT_KEY_FILE"
#define DAT_ATTR_KEY_FINGERPRINT "DAT_KEY_FINGERPRINT"
#define DAT_ATTR_KEY_FAULT "DAT_KEY_FAULT"
/* The rest hold TRUE or FALSE. A send waits for a receive that is posted late. */
#define DAT_ATTR_SEND_WAITS "DAT_SEND_WAITS"
/* A successful write is in the target's memory, and a successful send has its receive. */
#define DAT_ATTR_DELIVERY_COMPLETE "DAT_DELIVERY_COMPLETE"
/* The accepting side may send before it has received anything. */
#define DAT_ATTR_PASSIVE_SENDS_FIRST "DAT_PASSIVE_SENDS_FIRST"
/* The last 8 bytes of a transfer become visible after all the others. */
#define DAT_ATTR_TAIL_LAST "DAT_TAIL_LAST"
/* Private data arrives with the size that was given, not padded. */
#define DAT_ATTR_PRIVATE_DATA_EXACT "DAT_PRIVATE_DATA_EXACT"
/* Registering memory touches it and locks it in. */
#define DAT_ATTR_REGISTRATION_PINS "DAT_REGISTRATION_PINS"
/* dat_ext_direct_pointer() can succeed. */
#define DAT_ATTR_DIRECT_POINTER "DAT_DIRECT_POINTER"

/* These do not overlap DAT_IB_OP, or the bits that mark an open or a close query. */
typedef enum dat_ext_op {
	DAT_EXT_RDMA_WRITE_IMMED_OP = 0x400,
	DAT_EXT_MEM_ALLOC_OP,
	DAT_EXT_MEM_FREE_OP,
	DAT_EXT_DIRECT_POINTER_OP
} DAT_EXT_OP;

/*
 * The extension data of a receive with native immediate data. Its first members are those of
 * DAT_IB_EXTENSION_EVENT_DATA. Other vendors leave `high` unset, so it is valid only if the mark is
 * present.
 */
#define DAT_EXT_IMMED_MARK UINT64_C(0x3436646d6d696164)
typedef struct dat_ext_immed_event_data {
	DAT_IB_EXT_TYPE type;
	DAT_IB_STATUS status;
	DAT_UINT32 low;
	DAT_UINT32 high;
	DAT_UINT64 mark;
} DAT_EXT_IMMED_EVENT_DATA;

/* The value of a provider-specific attribute, or NULL if the provider does not report it. */
static inline const char *dat_ext_provider_attr(const DAT_PROVIDER_ATTR *attr, const char *name)
{
	DAT_COUNT i;

	for (i = 0; i < attr->num_provider_specific_attr; i++)
		if (!strcmp(attr->provider_specific_attr[i].name, name))
			return attr->provider_specific_attr[i].value;
	return NULL;
}

/* As dat_ib_post_rdma_write_immed(), for any value that fits DAT_IMMED_DATA_SIZE bytes. */
static inline DAT_RETURN dat_ext_post_rdma_write_immed(DAT_EP_HANDLE ep, DAT_COUNT num_segments,
						       DAT_LMR_TRIPLET *local_iov,
						       DAT_DTO_COOKIE cookie,
						       const DAT_RMR_TRIPLET *remote,
						       DAT_UINT64 value, DAT_COMPLETION_FLAGS flags)
{
	return dat_extension_op(ep, DAT_EXT_RDMA_WRITE_IMMED_OP, num_segments, local_iov, cookie,
				remote, value, flags);
}

/*
 * The immediate value of a receive completion, native or emulated. `buffer` is the start of that
 * receive's memory. DAT_INVALID_PARAMETER means that the event cannot be an immediate.
 */
static inline DAT_RETURN dat_ext_immed_data(const DAT_EVENT *event, const void *buffer,
					    DAT_UINT64 *value)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event->event_data.dto_completion_event_data;
	const DAT_RETURN invalid = DAT_CLASS_ERROR | DAT_INVALID_PARAMETER;
	DAT_EXT_IMMED_EVENT_DATA native;
	DAT_UINT32 emulated;

	if ((int)event->event_number == (int)DAT_IB_DTO_EVENT) {
		memcpy(&native, event->event_extension_data, sizeof(native));
		if (dto->status != DAT_DTO_SUCCESS || native.type != DAT_IB_RDMA_WRITE_IMMED_DATA)
			return invalid | DAT_INVALID_ARG1;
		*value = native.low;
		if (native.mark == DAT_EXT_IMMED_MARK)
			*value |= (DAT_UINT64)native.high << 32;
		return DAT_SUCCESS;
	}
	if (event->event_number != DAT_DTO_COMPLETION_EVENT || dto->status != DAT_DTO_SUCCESS ||
	    dto->operation != DAT_DTO_RECEIVE || dto->transfered_length != sizeof(emulated))
		return invalid | DAT_INVALID_ARG1;
	if (!buffer)
		return invalid | DAT_INVALID_ARG2;
	memcpy(&emulated, buffer, sizeof(emulated));
	*value = ntohl(emulated);
	return DAT_SUCCESS;
}

/* Zeroed, page-aligned memory that a peer on this host may reach with loads and stores. */
static inline DAT_RETURN dat_ext_mem_alloc(DAT_IA_HANDLE ia, DAT_VLEN length, DAT_PVOID *address)
{
	return dat_extension_op(ia, DAT_EXT_MEM_ALLOC_OP, length, address);
}

/* Gives DAT_INVALID_STATE while an LMR covers any of the memory. */
static inline DAT_RETURN dat_ext_mem_free(DAT_IA_HANDLE ia, DAT_PVOID address)
{
	return dat_extension_op(ia, DAT_EXT_MEM_FREE_OP, address);
}

/*
 * A local pointer to the connected peer's `remote`, good until the endpoint is reset or freed.
 * `access` holds DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_MEM_PRIV_REMOTE_WRITE_FLAG or both.
 * DAT_MODEL_NOT_SUPPORTED means that this memory cannot be reached that way, and
 * DAT_PRIVILEGES_VIOLATION that the key, the range or the rights do not allow it.
 */
static inline DAT_RETURN dat_ext_direct_pointer(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET *remote,
						DAT_MEM_PRIV_FLAGS access, DAT_PVOID *pointer)
{
	return dat_extension_op(ep, DAT_EXT_DIRECT_POINTER_OP, remote, access, pointer);
}

/* The registry's view of dat.conf. The library owns these structures, and may add to their ends. */

typedef enum dat_ext_entry_use {
	DAT_EXT_ENTRY_LISTED,
	DAT_EXT_ENTRY_SPARE,	/* an earlier one has its name, version and thread safety */
	DAT_EXT_ENTRY_IMPLICIT, /* built in: it opens by name, and is not listed */
	DAT_EXT_ENTRY_NONDEFAULT,
	DAT_EXT_ENTRY_KERNEL,
	DAT_EXT_ENTRY_UNLISTED, /* it opens by name */
	DAT_EXT_ENTRY_HIDDEN	/* an earlier file has its name */
} DAT_EXT_ENTRY_USE;

typedef struct dat_ext_entry {
	struct dat_ext_entry *next;
	DAT_UINT32 line; /* 0 if it comes from no file */
	DAT_EXT_ENTRY_USE use;
	DAT_PROVIDER_INFO info;
	const char *library;
	const char *provider_version;
	const char *parameters;
	const char *path; /* NULL if it comes from no file */
} DAT_EXT_ENTRY;

typedef struct dat_ext_fault {
	struct dat_ext_fault *next;
	DAT_UINT32 line; /* 0 for the file as a whole */
	const char *cause;
	const char *path;
} DAT_EXT_FAULT;

typedef struct dat_ext_conf {
	const char *path; /* the first file; NULL if there is none, and the default entries serve */
	DAT_EXT_ENTRY *entries;
	DAT_EXT_FAULT *faults;
	const char *const *paths; /* every file, and then NULL */
} DAT_EXT_CONF;

/* One `key=value` that a provider takes. The caller owns this structure, but not its strings. */
typedef struct dat_ext_param {
	const char *key;
	const char *default_value;
	const char *choices; /* separated by '|', or NULL for any text */
	const char *help;
} DAT_EXT_PARAM;

#pragma GCC visibility push(default)

/* Constant for the life of the process. Fails only for lack of memory or descriptors. */
DAT_RETURN dat_ext_conf(const DAT_EXT_CONF **found);
/* As dat_ia_open(), but of this entry and no other. DAT_INVALID_ADDRESS means no device. */
DAT_RETURN dat_ext_entry_open(const DAT_EXT_ENTRY *entry, DAT_COUNT async_evd_qlen,
			      DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia);
/* Opens no adapter. `count` is set to the total, even if that is more than `capacity`. */
DAT_RETURN dat_ext_entry_params(const DAT_EXT_ENTRY *entry, DAT_COUNT capacity, DAT_COUNT *count,
				DAT_EXT_PARAM *params);

struct dat_provider;

/* A provider's optional third entry point. It implements that call for one of its tables. */
DAT_RETURN dat_provider_params(const struct dat_provider *provider, DAT_COUNT capacity,
			       DAT_COUNT *count, DAT_EXT_PARAM *params);
typedef DAT_RETURN (*DAT_PROVIDER_PARAMS_FUNC)(const struct dat_provider *provider,
					       DAT_COUNT capacity, DAT_COUNT *count,
					       DAT_EXT_PARAM *params);
#define DAT_PROVIDER_PARAMS_FUNC_STR "dat_provider_params"

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
