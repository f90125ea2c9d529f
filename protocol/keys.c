// SPDX-License-Identifier: MIT
#include "protocol/keys.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zmq.h>

#include "base/text.h"
#include "base/text_file.h"

#define KEY_FILE_BYTES_MAX 4096 /* a larger file is refused */
#define Z85_SIZE (KEY_BYTES / 4 * 5 + 1)
#define BLANKS " \t"

const char *key_to_text(const struct key *key, char ret[KEY_TEXT_SIZE])
{
	for (size_t i = 0; i < KEY_BYTES; i++)
		snprintf(ret + 2 * i, 3, "%02x", key->bytes[i]);
	return ret;
}

bool key_from_text(const char *text, struct key *ret)
{
	if (strspn(text, "0123456789abcdefABCDEF") != KEY_TEXT_SIZE - 1 || text[KEY_TEXT_SIZE - 1])
		return false;
	for (size_t i = 0; i < KEY_BYTES; i++)
		ret->bytes[i] = strtoul((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
	return true;
}

/* A lone carriage return ends a line too, or a comment would hide all the keys after it. */
static char *take_line(char **text)
{
	const char *end = *text ? strpbrk(*text, "\r\n") : NULL;
	bool is_pair = end && text_starts_with(end, "\r\n");
	char *line = strsep(text, "\r\n");

	if (is_pair)
		++*text;
	return line;
}

int keys_next_line(char **text, uint32_t *line_number, int most, char **ret)
{
	int count = 0;

	for (char *line, *rest; !count && (line = take_line(text));) {
		++*line_number;
		line[strcspn(line, "#")] = '\0';
		while (count < most && (ret[count] = strtok_r(count ? NULL : line, BLANKS, &rest)))
			count++;
	}
	return count;
}

const char *keys_line_hint(char *const *words, int count)
{
	for_each_item(word, words, count)
		if (!text_is_ascii(*word))
			return "; the line is not plain ASCII, and may hold a no-break space";
	return "";
}

static int derive_public(struct keys *keys, struct error *err)
{
	char secret[Z85_SIZE], public[Z85_SIZE];

	zmq_z85_encode(secret, keys->secret.bytes, KEY_BYTES);
	if (zmq_curve_public(public, secret))
		return error_say(err, -ENOTSUP, "this libzmq was built without CURVE");
	zmq_z85_decode(keys->public.bytes, public);
	return 0;
}

int keys_generate(const struct key *coordinator, struct error *err, struct keys *ret)
{
	char secret[Z85_SIZE], public[Z85_SIZE];

	if (zmq_curve_keypair(public, secret))
		return error_set(err, -errno, "libzmq cannot make a key");
	zmq_z85_decode(ret->secret.bytes, secret);
	zmq_z85_decode(ret->public.bytes, public);
	ret->coordinator = coordinator ? *coordinator : ret->public;
	return 0;
}

int keys_save(const struct keys *keys, const char *holder, const char *path, struct error *err)
{
	_cleanup_(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	char secret[KEY_TEXT_SIZE], coordinator[KEY_TEXT_SIZE];

	if (fd < 0)
		return error_set(err, -errno, "cannot create %s", path);
	if (dprintf(fd, "# The hangdx key of %s. Keep it secret.\nsecret %s\ncoordinator %s\n",
		    holder, key_to_text(&keys->secret, secret),
		    key_to_text(&keys->coordinator, coordinator)) >= 0 &&
	    fsync(fd) == 0)
		return 0;

	int result = error_set(err, -errno, "cannot write %s", path);
	unlink(path);
	return result;
}

static int parse(char *text, const char *path, struct error *err, struct keys *ret)
{
	bool has_secret = false, has_coordinator = false;
	uint32_t line = 0;
	char *words[3];

	for (int count; (count = keys_next_line(&text, &line, ARRAY_SIZE(words), words));) {
		bool is_secret = text_equal(words[0], "secret");

		if (count != 2 || (!is_secret && !text_equal(words[0], "coordinator")) ||
		    !key_from_text(words[1], is_secret ? &ret->secret : &ret->coordinator))
			return error_say(err, -EBADMSG,
					 "%s:%u: expected 'secret' or 'coordinator' and %d "
					 "hexadecimal digits%s",
					 path, line, 2 * KEY_BYTES, keys_line_hint(words, count));
		*(is_secret ? &has_secret : &has_coordinator) = true;
	}
	if (!has_secret || !has_coordinator)
		return error_say(err, -EBADMSG, "%s has no '%s' line", path,
				 has_secret ? "coordinator" : "secret");
	return derive_public(ret, err);
}

int keys_load(const char *path, struct error *err, struct keys *ret)
{
	_cleanup_(freep) char *text = NULL;
	int result =
		text_file_read(path, KEY_FILE_BYTES_MAX, err, &text) ?: parse(text, path, err, ret);
	struct stat status;

	if (result) {
		error_remedy(err, "`hangdx keygen`, on the coordinator's host, makes a key");
		return result;
	}
	if (stat(path, &status) == 0 && status.st_mode & S_IROTH) {
		error_say(err, -EPERM, "every user can read the key %s", path);
		error_remedy(err, "chmod 600 %s", path);
		return -EPERM;
	}
	return 0;
}
