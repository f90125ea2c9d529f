// SPDX-License-Identifier: MIT
#include "protocol/secrets.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define NAME_CHARACTERS LETTERS DIGITS "_-"
#define QUOTES "\"'`"
#define PREFIXED_TOKEN_MIN 16 /* characters */
#define RANDOM_WORD_MIN 16
#define RANDOM_LETTERS_MIN 24 /* without digits, a name looks more like a token */
#define UNBROKEN_WORD_MAX 48  /* no name is so long with nothing between its parts */
#define COUNT_DIGITS_MAX 3

/* The text, and for each of its bytes whether that is part of a secret. */
struct masking {
	char text[JOB_TEXT_READ_BYTES_MAX + 1];
	bool is_secret[JOB_TEXT_READ_BYTES_MAX];
};

static void mask(struct masking *masking, const char *start, size_t length)
{
	memset(masking->is_secret + (start - masking->text), true, length);
}

/* A password may hold any character, so the credentials run to the last @ before the query. */
static void mask_urls(struct masking *masking)
{
	for (const char *at = masking->text; (at = strstr(at, "://"));) {
		at += strlen("://");

		size_t length = strcspn(at, " " QUOTES);
		const char *query = memchr(at, '?', length) ?: memchr(at, '#', length);
		const char *host = memrchr(at, '@', length);

		if (host && (!query || host < query || memchr(at, ':', strcspn(at, "/?#"))))
			mask(masking, at, host - at);
		if (query)
			mask(masking, query + 1, at + length - query - 1);
	}
	/* HTTP libraries also quote a request with no scheme or host. */
	for (const char *at = masking->text; (at = strchr(at, '?'));) {
		at++;
		if (at[strspn(at, NAME_CHARACTERS ".")] == '=' && *at != '=')
			mask(masking, at, strcspn(at, " " QUOTES));
	}
}

static bool ends_with_any(const char *name, size_t length, const char *const *ends, size_t count)
{
	for_each_item(end, ends, count)
		if (length >= strlen(*end) &&
		    strncasecmp(name + length - strlen(*end), *end, strlen(*end)) == 0)
			return true;
	return false;
}

static bool names_secret(const char *name, size_t length)
{
	static const char *const ends[] = {
		"password",  "passwd",	   "passphrase", "pwd",		  "_pass",
		"secret",    "token",	   "_key",	 "-key",	  "apikey",
		"accesskey", "secretkey",  "auth",	 "authorization", "credential",
		"cookie",    "accountkey", "signature",	 "credentials",	  "privatekey"
	};

	return ends_with_any(name, length, ends, ARRAY_SIZE(ends));
}

static bool is_scheme(const char *name, size_t length)
{
	return (length == strlen("Bearer") && strncasecmp(name, "Bearer", length) == 0) ||
	       (length == strlen("Basic") && strncmp(name, "Basic", length) == 0);
}

/* The text between quotes, or else up to a space. Code and small numbers are no secrets. */
static void mask_value(struct masking *masking, const char *value, bool may_be_code)
{
	size_t name_length = strspn(value, NAME_CHARACTERS "."), digits = strspn(value, DIGITS);

	if (*value && value[1] && strchr("bfr", *value) && strchr(QUOTES, value[1]))
		value++;
	if (*value && strchr(QUOTES, *value)) {
		const char quote[] = { *value, '\0' };

		value += MIN(strspn(value, quote), 3) == 3 ? 3 : 1;
		mask(masking, value, strcspn(value, quote));
		return;
	}
	if ((may_be_code && (value[name_length] == '(' || value[name_length] == '[')) ||
	    (digits == name_length && digits && digits <= COUNT_DIGITS_MAX))
		return;
	if (is_scheme(value, name_length) || strncasecmp(value, "token ", strlen("token ")) == 0)
		value += name_length + strspn(value + name_length, " ");
	mask(masking, value, strcspn(value, " "));
}

/* As in `password=V`, `"api_key": "V"`, `env["TOKEN"] = "V"`, `--token V` and `Bearer V`. */
static void mask_after_name(struct masking *masking, const char *name, size_t length)
{
	const char *end = name + length, *sign = end + strspn(end, QUOTES "] ");
	bool is_key = length == strlen("key") && strncasecmp(name, "key", length) == 0;

	if (is_scheme(name, length) && *end == ' ' && strcspn(end + 1, " ") >= RANDOM_WORD_MIN / 2)
		mask(masking, end + 1, strcspn(end + 1, " " QUOTES));
	if (is_key && *sign == '=' && sign[1] && strchr(QUOTES, sign[1]))
		mask_value(masking, sign + 1, true);
	if (!names_secret(name, length))
		return;
	if (text_starts_with(sign, ": str = "))
		sign += strlen(": str ");
	if (*sign == '=' || *sign == ':')
		mask_value(masking, sign + strspn(sign, "=:> "), *sign == '=');
	else if (*sign == ',' && sign > end)
		mask_value(masking, sign + strspn(sign, ", "), true);
	else if (*end == ' ' && (*name == '-' || (end[1] && strchr(QUOTES, end[1]))))
		mask_value(masking, end + 1, false);
	else if (text_starts_with(end, " is ") && strncasecmp(name, "passw", strlen("passw")) == 0)
		mask_value(masking, end + strlen(" is "), false);
}

static bool has_token_prefix(const char *word, size_t length)
{
	static const char *const prefixes[] = { "sk-",	  "sk_live_",	 "sk_test_", "ghp_",
						"gho_",	  "ghs_",	 "ghu_",     "glpat-",
						"xox",	  "github_pat_", "AKIA",     "ASIA",
						"AIza",	  "eyJ",	 "wandb_v",  "dapi",
						"nvapi-", "ya29",	 "pypi-" };

	if (length < PREFIXED_TOKEN_MIN)
		return false;
	for_each_item(prefix, &prefixes[0], ARRAY_SIZE(prefixes))
		if (text_starts_with(word, *prefix))
			return true;
	/* Functions such as hf_hub_download_file have this prefix too. */
	return text_starts_with(word, "hf_") &&
	       strspn(word + strlen("hf_"), LETTERS DIGITS) >= PREFIXED_TOKEN_MIN;
}

/* A name is made of words. A random text keeps switching between digits and kinds of letters. */
static bool looks_random(const char *word, size_t length)
{
	size_t count = 0, digit_switches = 0, case_switches = 0;

	for (size_t i = 0, run = 0, in_run = 0; i < length; i++) {
		unsigned char now = word[i], before = run ? word[i - 1] : now;

		if (!isalnum(now)) {
			run = in_run = 0;
			continue;
		}
		count++;
		run++;
		in_run += !isdigit(now) != !isdigit(before);
		digit_switches += !isdigit(now) != !isdigit(before);
		case_switches += isupper(now) && islower(before);
		if (run > UNBROKEN_WORD_MAX || (run >= RANDOM_WORD_MIN && in_run > 4) ||
		    (run >= RANDOM_LETTERS_MIN && in_run > 2 && case_switches < 2))
			return true;
	}
	if (digit_switches > 2)
		return count >= RANDOM_WORD_MIN &&
		       10 * (digit_switches + case_switches) >= 3 * count;
	return count >= RANDOM_LETTERS_MIN && 5 * (digit_switches + case_switches) > count;
}

static void mask_words(struct masking *masking)
{
	for (const char *at = masking->text; *at;) {
		size_t length = strspn(at, NAME_CHARACTERS);
		size_t dotted = strspn(at, NAME_CHARACTERS ".");

		mask_after_name(masking, at, length);
		if (has_token_prefix(at, dotted))
			mask(masking, at, dotted);
		else if (looks_random(at, length))
			mask(masking, at, length);
		at += length ?: 1;
	}
}

/* Base64 has slashes in it. What begins with one is a path, whose parts were judged one by one. */
static void mask_base64(struct masking *masking)
{
	for (const char *at = masking->text; *at;) {
		size_t length = strspn(at, LETTERS DIGITS "+/");

		if (*at != '/' && length >= RANDOM_LETTERS_MIN && looks_random(at, length))
			mask(masking, at, length);
		at += length ?: 1;
	}
}

const char *secrets_mask(struct arena *arena, const char *text, size_t length)
{
	struct masking masking = { .text = "" };
	char masked[JOB_TEXT_BYTES_MAX + 2 * sizeof(SECRET_MASK) + sizeof("...")];
	size_t size = 0, at = 0;

	length = MIN(length, JOB_TEXT_READ_BYTES_MAX);
	for (size_t i = 0; i < length; i++)
		masking.text[i] =
			(char)(!text[i] || isspace((unsigned char)text[i]) ? ' ' : text[i]);
	while (length && masking.text[length - 1] == ' ')
		masking.text[--length] = '\0';
	mask_urls(&masking);
	mask_words(&masking);
	mask_base64(&masking);
	for (at = strspn(masking.text, " "); at < length && size < JOB_TEXT_BYTES_MAX; at++) {
		if (!masking.is_secret[at])
			masked[size++] = masking.text[at];
		else if (!at || !masking.is_secret[at - 1])
			size = stpcpy(masked + size, SECRET_MASK) - masked;
	}
	if (at < length) {
		while (size && (masking.text[at--] & 0xc0) == 0x80)
			size--;
		size = stpcpy(masked + size, "...") - masked;
	}
	return arena_text(arena, masked, size);
}
