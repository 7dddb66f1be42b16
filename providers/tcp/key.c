/* SPDX-License-Identifier: BSD-2-Clause */
/* The user's pre-shared key: a file of 64 hexadecimal digits that nobody else can read. */
#include <errno.h>
#include <fcntl.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "providers/tcp/tls.h"

enum {
	KEY_DIGITS = 2 * TCP_KEY_SIZE,
	MAX_FILE_SIZE = 256,
};

static const char white_space[] = " \t\r\n", byte_order_mark[] = "\xef\xbb\xbf";

__attribute__((format(printf, 3, 4))) static int refuse(struct tcp_key *key, int err,
							const char *format, ...)
{
	va_list args;

	va_start(args, format);
	(void)vsnprintf(key->fault, sizeof(key->fault), format, args);
	va_end(args);
	return err;
}

static int refuse_call(struct tcp_key *key, const char *verb)
{
	return refuse(key, errno, "cannot %s the key %s: %s; key=FILE names another", verb,
		      key->path, strerror(errno));
}

static int name_default(struct tcp_key *key)
{
	const char *config = secure_getenv("XDG_CONFIG_HOME"), *home = secure_getenv("HOME");
	struct passwd entry, *user = NULL;
	char strings[4096];

	if (config && *config == '/')
		return snprintf(key->path, sizeof(key->path), "%s/anydapl/key", config);
	if (!home || *home != '/') {
		getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &user);
		home = user ? user->pw_dir : NULL;
	}
	return home ? snprintf(key->path, sizeof(key->path), "%s/.config/anydapl/key", home) : 0;
}

int tcp_key_name(struct tcp_key *key, const char *file)
{
	int length = *file ? snprintf(key->path, sizeof(key->path), "%s", file) : name_default(key);

	key->is_default = !*file;
	/* The file may be opened much later, from another directory. */
	if (*file && *file != '/')
		return refuse(key, EINVAL, "parameter 'key' takes an absolute path, not '%s'",
			      file);
	if ((size_t)length >= sizeof(key->path))
		return refuse(key, ENAMETOOLONG, "the path of the key is too long");
	return 0;
}

/* An editor may have added white space or a byte order mark. */
static int parse(struct tcp_key *key, char *text, size_t size)
{
	char *digits = text, *rest;
	unsigned char *bytes = NULL;

	text[size] = '\0';
	if (!strncmp(digits, byte_order_mark, strlen(byte_order_mark)))
		digits += strlen(byte_order_mark);
	digits += strspn(digits, white_space);
	rest = digits + strspn(digits, "0123456789abcdefABCDEF");
	if (rest != digits + KEY_DIGITS || rest + strspn(rest, white_space) != text + size ||
	    size > MAX_FILE_SIZE)
		return refuse(key, EINVAL,
			      "the key %s is damaged: it must hold %d hexadecimal digits; copy it "
			      "from another host, or remove it to have a new one made",
			      key->path, KEY_DIGITS);
	*rest = '\0';
	bytes = OPENSSL_hexstr2buf(digits, NULL);
	if (!bytes)
		return refuse(key, ENOMEM, "no memory for the key");
	memcpy(key->bytes, bytes, sizeof(key->bytes));
	OPENSSL_clear_free(bytes, sizeof(key->bytes));
	return 0;
}

static int check_access(struct tcp_key *key, int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return refuse_call(key, "read");
	if (!S_ISREG(status.st_mode))
		return refuse(
			key, EINVAL,
			"the key %s is not a regular file; remove it, or name another with key=FILE",
			key->path);
	if (status.st_uid != geteuid())
		return refuse(
			key, EACCES,
			"the key %s belongs to user %u; use a copy of your own, with key=FILE",
			key->path, status.st_uid);
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return refuse(key, EACCES,
			      "other users have access to the key %s; chmod 600 it, or remove it "
			      "if one of them may have read it",
			      key->path);
	return 0;
}

static void to_hex(char *text, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		text += sprintf(text, "%02x", bytes[i]);
}

static int take_fingerprint(struct tcp_key *key)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (!SHA256(key->bytes, sizeof(key->bytes), digest))
		return refuse(key, ENOMEM, "OpenSSL has no SHA-256, or no memory for it");
	to_hex(key->fingerprint, digest, sizeof(key->fingerprint) / 2);
	return 0;
}

int tcp_key_read(struct tcp_key *key)
{
	char text[MAX_FILE_SIZE + 2];
	ssize_t size;
	int fd, err;

	if (!*key->path)
		return refuse(key, ENOENT, "there is no home for a key; set HOME, or key=FILE");
	fd = open(key->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return refuse_call(key, "read");
	err = check_access(key, fd);
	if (!err) {
		size = read(fd, text, sizeof(text) - 1);
		err = size < 0 ? refuse_call(key, "read") : parse(key, text, size);
	}
	close(fd);
	OPENSSL_cleanse(text, sizeof(text));
	if (!err)
		err = take_fingerprint(key);
	key->loaded = !err;
	if (key->loaded)
		*key->fault = '\0';
	return err;
}

/* The two above the key, but not the home itself. A failure shows when the file is made. */
static void make_directories(char *path)
{
	char *inner = strrchr(path, '/'), *outer = memrchr(path, '/', inner - path);

	*outer = '\0';
	mkdir(path, S_IRWXU);
	*outer = '/';
	*inner = '\0';
	mkdir(path, S_IRWXU);
	*inner = '/';
}

static int write_random(struct tcp_key *key, int fd)
{
	char text[KEY_DIGITS + 1];
	struct rlimit limit;
	int err = 0;

	/* write() would raise a signal that ends the process. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof(text)) {
		errno = EFBIG;
		return refuse_call(key, "write");
	}
	if (RAND_priv_bytes(key->bytes, sizeof(key->bytes)) != 1)
		return refuse(key, EIO, "OpenSSL has no random bytes for a key");
	to_hex(text, key->bytes, sizeof(key->bytes));
	text[KEY_DIGITS] = '\n';
	errno = ENOSPC;
	if (write(fd, text, sizeof(text)) != sizeof(text) || fsync(fd))
		err = refuse_call(key, "write");
	OPENSSL_cleanse(text, sizeof(text));
	return err;
}

/* The file appears whole, and link() replaces none, so of many who make it at once one wins. */
static int create(struct tcp_key *key)
{
	char draft[sizeof(key->path) + sizeof(".XXXXXX")];
	int fd, err;

	(void)sprintf(draft, "%s.XXXXXX", key->path);
	if (key->is_default)
		make_directories(draft);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return refuse_call(key, "make");
	err = write_random(key, fd);
	close(fd);
	if (!err && link(draft, key->path) && errno != EEXIST)
		err = refuse_call(key, "make");
	unlink(draft);
	return err;
}

int tcp_key_get(struct tcp_key *key)
{
	int err = key->loaded ? 0 : tcp_key_read(key);

	if (err != ENOENT || !*key->path)
		return err;
	err = create(key);
	return err ? err : tcp_key_read(key);
}
