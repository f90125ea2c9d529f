// SPDX-License-Identifier: MIT
#include "protocol/secrets.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/text.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS LOWER UPPER
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define NAME_CHARACTERS LETTERS DIGITS "_-"
#define QUOTES "\"'`"
#define TOKEN_LENGTH_MIN 16
#define HEX_LENGTH_MIN 20 /* an address has up to 16 digits */
#define UUID_LENGTH 36
#define ODDNESS_MIN 8
#define COUNT_DIGITS_MAX 3
#define UTF8_TAIL_BYTES_MAX 3

/* The text, and for each of its bytes whether that is part of a secret. */
struct masking {
	char text[JOB_TEXT_READ_BYTES_MAX + 1];
	bool is_secret[JOB_TEXT_READ_BYTES_MAX];
};

/* What a name says of its value. */
enum secrecy {
	SECRECY_NONE,
	SECRECY_MAYBE, /* models have tokens too, and dicts have keys */
	SECRECY_SURE,
	SECRECY_HEADER, /* and the value has spaces in it */
};

static void mask(struct masking *masking, const char *start, size_t length)
{
	memset(masking->is_secret + (start - masking->text), true, length);
}

static bool is_one_of(char character, const char *set)
{
	return character && strchr(set, character);
}

static bool has_any(const char *text, size_t length, const char *set)
{
	while (length && !is_one_of(text[length - 1], set))
		length--;
	return length;
}

/* True if @name is one of the @words, which have spaces between them, or may end with one. */
static bool is_listed(const char *name, size_t length, const char *words, bool is_ending)
{
	for (size_t size; (size = strcspn(words, " ")); words += size + (words[size] == ' '))
		if ((is_ending ? length >= size : length == size) &&
		    strncasecmp(name + length - size, words, size) == 0)
			return true;
	return false;
}

/* Above 0 where random text is likelier than a name to have these two side by side. */
static int pair_oddness(unsigned char first, unsigned char second)
{
	/* For each letter, those that often follow it in the words of Python programs. */
	static const char *const followers[] = { "bcdfgiklmnprstuvxy",
						 "aeilorsuy",
						 "acehiklortu",
						 "adeilorsu",
						 "abcdefgilmnopqrstvwxy",
						 "aefilortu",
						 "aehilnorsu",
						 "aeiortu",
						 "abcdefglmnoprstvxz",
						 "e",
						 "eis",
						 "adeilostuy",
						 "abeimopsu",
						 "acdefgiklnopstuv",
						 "abcdfgiklmnoprstuvw",
						 "aeiloprstuy",
						 "u",
						 "acdefgiklmnoprstuvy",
						 "acehiklmopstuwy",
						 "acdehilmoprstuy",
						 "abcdefgilmnprst",
						 "aeio",
						 "aehinors",
						 "ceipt",
						 "einpst",
						 "e" };

	if (!isalnum(first) || !isalnum(second) || first > 'z' || second > 'z')
		return 0;
	if (isdigit(first) || isdigit(second))
		return isdigit(first) && isdigit(second) ? -1 : 2;
	if (islower(first) && isupper(second))
		return 2;
	if (strchr(followers[tolower(first) - 'a'], tolower(second)))
		return isupper(second) ? -1 : -2;
	return isupper(second) ? 2 : 3;
}

static int oddness(const char *word, size_t length)
{
	int sum = 0;

	for (size_t i = 1; i < length; i++)
		sum += pair_oddness(word[i - 1], word[i]);
	return sum;
}

/* After a user's name, a password may hold any character, so it runs to the last @. */
static void mask_urls(struct masking *masking)
{
	for (const char *at = masking->text; (at = strstr(at, "://"));) {
		at += strlen("://");

		size_t authority = strcspn(at, " /?#");
		const char *host =
			memrchr(at, '@', memchr(at, ':', authority) ? strcspn(at, " ") : authority);
		size_t path = strcspn(at, " ?#");

		if (host)
			mask(masking, at, host - at);
		if (!is_one_of(at[path], "?#"))
			continue;

		const char *query = at + path + 1;
		size_t length = strcspn(query, " " QUOTES);

		/* A fragment that names a heading is no secret. */
		if (at[path] == '?' || memchr(query, '=', length))
			mask(masking, query, length);
	}
	/* HTTP libraries also quote a request with no scheme or host. */
	for (const char *at = masking->text; (at = strchr(at, '?'));) {
		at++;
		if (at[strspn(at, NAME_CHARACTERS ".")] == '=' && *at != '=')
			mask(masking, at, strcspn(at, " " QUOTES));
	}
}

static enum secrecy name_secrecy(const char *name, size_t length)
{
	if (is_listed(name, length, "authorization cookie", true))
		return SECRECY_HEADER;
	if (is_listed(name, length,
		      "password passwd passphrase pwd secret credential credentials apikey api_key "
		      "api-key accesskey access_key secretkey secret_key privatekey private_key "
		      "accountkey access_token auth_token api_token",
		      true))
		return SECRECY_SURE;
	if (!is_listed(name, length, "token _key -key _pass auth signature", true))
		return SECRECY_NONE;
	/* That of a flag, a header or a variable of the environment. */
	return memchr(name, '-', length) || !has_any(name, length, LOWER) ? SECRECY_SURE
									  : SECRECY_MAYBE;
}

/* Return: false if @value is not in quotes. JSON within a string has them escaped. */
static bool mask_quoted(struct masking *masking, const char *value, enum secrecy secrecy)
{
	value += is_one_of(*value, "bfr\\");
	if (!is_one_of(*value, QUOTES))
		return false;

	char quote = *value;
	size_t length = 0;

	value += value[1] == quote && value[2] == quote ? 3 : 1;
	while (value[length] && value[length] != quote)
		length += value[length] == '\\' && value[length + 1] ? 2 : 1;
	/* A model's own tokens are written as <pad> or [CLS]. */
	if (secrecy != SECRECY_MAYBE || !is_one_of(*value, "<["))
		mask(masking, value, length);
	return true;
}

/* A call, an attribute, a constant, a type, a small number, or an argument that is passed on. */
static bool is_code(const char *value, const char *name, size_t name_length)
{
	value += *value == '-';

	size_t length = strspn(value, LETTERS DIGITS "_.");

	if (is_one_of(value[length], "([{"))
		return oddness(value, length) <= 0;
	if (value[length] && !is_one_of(value[length], " ,:)]}"))
		return false;
	return is_listed(value, length, "None True False null str int bool bytes", false) ||
	       (length == name_length && strncmp(value, name, length) == 0) ||
	       (length == strspn(value, DIGITS ".") && length <= COUNT_DIGITS_MAX) ||
	       (memchr(value, '.', length) && !has_any(value, length, DIGITS) &&
		oddness(value, length) < 0);
}

/* As in `password=V`, `"api_key": "V"`, `env["TOKEN"] = "V"`, `--token V` and `"--token", "V"`. */
static void mask_after_name(struct masking *masking, const char *name, size_t length)
{
	enum secrecy secrecy = name_secrecy(name, length);
	bool is_key = is_listed(name, length, "key", false), is_sure = secrecy >= SECRECY_SURE;

	if (!secrecy && !is_key)
		return;

	const char *end = name + length, *sign = end;

	sign += strspn(sign, QUOTES "\\]");
	sign += strspn(sign, " ");
	if (text_starts_with(sign, ": str = "))
		sign += strlen(": str ");

	const char *value = sign + strspn(sign, "=:>, ");
	bool is_assigned = is_one_of(*sign, "=:");
	bool is_argument = value > end && *end != ',' &&
			   (is_one_of(*value, QUOTES) || (*name == '-' && *value != '-'));

	if (is_key) {
		if (*sign == '=' && sign[1] != '=')
			mask_quoted(masking, value, SECRECY_MAYBE);
		return;
	}
	if (is_sure && text_starts_with(end, " is ") && strncasecmp(name, "pass", 4) == 0)
		value = end + strlen(" is ");
	else if (!is_assigned && !(is_sure && is_argument))
		return;
	if (mask_quoted(masking, value, secrecy) || is_code(value, name, length))
		return;
	/* After a space, a word with no digit is a variable or a part of a sentence. */
	if (!is_sure && value[-1] == ' ' && !has_any(value, strcspn(value, " "), DIGITS))
		return;
	/* In a header or in YAML, a value can have spaces. */
	bool has_spaces = secrecy == SECRECY_HEADER || (is_sure && text_starts_with(end, ": "));

	mask(masking, value, strcspn(value, has_spaces ? QUOTES : " "));
}

/* `Bearer V` and `Basic V`, unless V is the next word of a sentence. */
static void mask_after_scheme(struct masking *masking, const char *name, size_t length)
{
	if (name[length] != ' ' || !is_listed(name, length, "Bearer Basic", false))
		return;

	const char *value = name + length + 1;
	size_t size = strcspn(value, " " QUOTES);

	if (size >= TOKEN_LENGTH_MIN / 2 &&
	    (has_any(value, size, DIGITS "=") || oddness(value, size) >= 0 ||
	     (length == strlen("Bearer") && size >= TOKEN_LENGTH_MIN)))
		mask(masking, value, size);
}

/* Return: the length of the token with a known prefix that begins at @word; or 0. */
static size_t measure_prefixed(const char *word)
{
	static const char *const prefixes[] = { "sk-",	  "sk_live_",	 "sk_test_", "ghp_",
						"gho_",	  "ghs_",	 "ghu_",     "glpat-",
						"xox",	  "github_pat_", "AKIA",     "ASIA",
						"AIza",	  "eyJ",	 "wandb_v",  "dapi",
						"nvapi-", "ya29",	 "pypi-" };
	/* Functions such as hf_hub_download have this prefix too. */
	bool is_known = text_starts_with(word, "hf_") &&
			strspn(word + strlen("hf_"), LETTERS DIGITS) >= TOKEN_LENGTH_MIN;

	for_each_item(prefix, &prefixes[0], ARRAY_SIZE(prefixes))
		is_known = is_known || text_starts_with(word, *prefix);

	size_t length = is_known ? strspn(word, NAME_CHARACTERS ".") : 0;

	return length >= TOKEN_LENGTH_MIN ? length : 0;
}

static void mask_words(struct masking *masking)
{
	for (const char *at = masking->text; *at;) {
		size_t length = strspn(at, NAME_CHARACTERS);

		if (length) {
			mask_after_name(masking, at, length);
			mask_after_scheme(masking, at, length);
			if (!masking->is_secret[at - masking->text])
				mask(masking, at, measure_prefixed(at));
			/* In source and in a repr(), "\n" runs into the word that follows it. */
			if (at > masking->text && at[-1] == '\\')
				mask(masking, at + 1, measure_prefixed(at + 1));
		}
		at += length ?: 1;
	}
}

static bool looks_random(const char *word, size_t length)
{
	return oddness(word, length) >= ODDNESS_MIN;
}

static bool is_random_word(const char *word, size_t length)
{
	bool is_address = text_starts_with(word, "0x") && length < HEX_LENGTH_MIN;

	return !is_address && looks_random(word, length);
}

/* Names of runs and kernels are odd too, as `lr3e-4_bs64_tp2`, but their letters have one case. */
static bool is_base64(const char *word, size_t length)
{
	size_t switches = 0;

	for (size_t i = 1; i < length; i++)
		switches += is_one_of(word[i - 1], LOWER) && is_one_of(word[i], UPPER);
	return switches && switches >= length / TOKEN_LENGTH_MIN && looks_random(word, length);
}

static bool is_hex(const char *word, size_t length)
{
	return length >= HEX_LENGTH_MIN && strspn(word, DIGITS) < length;
}

static bool has_uuid(const char *word, size_t length)
{
	for (size_t i = 0; i + UUID_LENGTH <= length; i++)
		if (word[i + 8] == '-' && word[i + 13] == '-' && word[i + 18] == '-' &&
		    word[i + 23] == '-' && strcspn(word + i, "-") == 8)
			return true;
	return false;
}

/* Mask each long run of the characters in @alphabet that @is_token. */
static void mask_runs(struct masking *masking, const char *alphabet,
		      bool (*is_token)(const char *word, size_t length))
{
	for (const char *at = masking->text; *(at += strcspn(at, alphabet));) {
		size_t length = strspn(at, alphabet);

		if (length >= TOKEN_LENGTH_MIN && is_token(at, length))
			mask(masking, at, length);
		at += length;
	}
}

const char *secrets_mask(struct arena *arena, const char *text, size_t length)
{
	struct masking masking = { .text = "" };
	char masked[JOB_TEXT_BYTES_MAX + 2 * sizeof(SECRET_MASK) + sizeof("...")];
	bool is_read_in_part = length >= JOB_TEXT_READ_BYTES_MAX;
	size_t size = 0, at = 0;

	length = MIN(length, JOB_TEXT_READ_BYTES_MAX);
	for (size_t i = 0; i < length; i++)
		masking.text[i] =
			(char)(!text[i] || isspace((unsigned char)text[i]) ? ' ' : text[i]);
	/* A secret that has lost its end might not be recognised. */
	if (is_read_in_part)
		length -= JOB_TEXT_BYTES_MAX;
	while (length && masking.text[length - 1] == ' ')
		length--;
	mask_urls(&masking);
	mask_words(&masking);
	mask_runs(&masking, LETTERS DIGITS, is_random_word);
	mask_runs(&masking, LETTERS DIGITS "+/", is_base64);
	mask_runs(&masking, LETTERS DIGITS "-_", is_base64);
	mask_runs(&masking, HEX_DIGITS, is_hex);
	mask_runs(&masking, HEX_DIGITS "-", has_uuid);
	for (at = strspn(masking.text, " "); at < length && size < JOB_TEXT_BYTES_MAX; at++) {
		if (!masking.is_secret[at])
			masked[size++] = masking.text[at];
		else if (!size || !masking.is_secret[at - 1])
			size = stpcpy(masked + size, SECRET_MASK) - masked;
	}
	if (at < length || is_read_in_part) {
		for (int i = 0; i < UTF8_TAIL_BYTES_MAX && size && (masked[size - 1] & 0x80) &&
				(masking.text[at--] & 0xc0) == 0x80;
		     i++)
			size--;
		size = stpcpy(masked + size, "...") - masked;
	}
	return arena_text(arena, masked, size);
}
