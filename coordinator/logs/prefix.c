// SPDX-License-Identifier: MIT
#include "coordinator/logs/prefix.h"

#include <time.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#define PREFIX_ITEMS_MAX 8
#define PREFIX_ITEM_BYTES_MAX 320
#define NUMBER_DIGITS_MAX 9
#define DAY_S 86400
#define YEAR_MIN 100 /* as struct tm counts */
#define YEAR_MAX 200

static bool is_digit(char letter)
{
	return letter >= '0' && letter <= '9';
}

/* Return: what follows the number at @at, or NULL if there is none. */
static const char *read_number(const char *at, int64_t *ret)
{
	int digits = 0;

	for (*ret = 0; is_digit(*at) && digits++ < NUMBER_DIGITS_MAX; at++)
		*ret = *ret * 10 + *at - '0';
	return digits && !is_digit(*at) ? at : NULL;
}

int64_t prefix_number_after(const char *text, const char *key)
{
	const char *at = text_after(text, key);
	int64_t number;

	return read_number(at + strspn(at, " "), &number) ? number : NO_NUMBER;
}

static bool is_date(const char *at)
{
	return is_digit(at[0]) && is_digit(at[1]) && is_digit(at[2]) && is_digit(at[3]) &&
	       at[4] == '-' && is_digit(at[5]) && is_digit(at[6]) && at[7] == '-';
}

/* "2026-12-31T22:14:39.1Z ", with a space for the T or in brackets; and a runtime's "stderr F ". */
static const char *read_stamp(const char *at, struct log_line_parts *ret)
{
	const char *date = at + (*at == '[');

	if (!is_date(date) || strnlen(date, 19) < 19 || date[13] != ':')
		return NULL;
	ret->stamp = date;
	for (at = date + 19; *at && *at != ' ';)
		at++;
	at += *at == ' ';
	if (*at == 's' && (text_starts_with(at, "stderr F ") || text_starts_with(at, "stdout F ")))
		at += strlen("stderr F ");
	return at;
}

static void add_origin(struct log_line_parts *parts, const char *start, const char *end)
{
	parts->origin = XXH3_64bits_withSeed(start, end - start, parts->origin);
}

/* srun's "  3: ". */
static const char *read_label(const char *start, struct log_line_parts *ret)
{
	const char *at = start;
	int64_t number;

	while (*at == ' ')
		at++;
	at = read_number(at, &number);
	if (!at || at[0] != ':' || (at[1] && at[1] != ' ') || ret->hint >= 0)
		return NULL;
	ret->hint = number;
	ret->label = start;
	ret->origin = hash_number(ret->origin, number);
	return at + 1 + (at[1] == ' ');
}

/* "[rank3]:" and torchrun's "[default3]:". Of two such, the first is torchrun's. */
static const char *read_role(const char *start, struct log_line_parts *ret)
{
	const char *digits = start + 1, *end;
	int64_t number;

	while ((*digits >= 'a' && *digits <= 'z') || *digits == '_')
		digits++;
	end = digits > start + 1 ? read_number(digits, &number) : NULL;
	if (!end || end[0] != ']' || end[1] != ':' || number >= RANKS_MAX)
		return NULL;

	bool is_tag = digits == start + strlen("[rank") && text_starts_with(start, "[rank");
	int64_t local = is_tag ? ret->tag : number;

	if (local >= 0) {
		ret->hint = local;
		ret->is_local = true;
		ret->origin = hash_number(ret->origin, local);
	}
	if (is_tag)
		ret->tag = number;
	return end + strlen("]:") + (is_tag && end[2] == ' ');
}

/* mpirun's "[1,3]<stderr>:" or "[3]<stderr>:"; and "[1803] ", whose number may be anything. */
static const char *read_numbered(const char *start, struct log_line_parts *ret)
{
	int64_t number;
	const char *at = read_number(start + 1, &number);

	if (at && *at == ',')
		at = read_number(at + 1, &number);
	if (!at || *at != ']' || (at[1] != ' ' && !text_starts_with(at, "]<std")))
		return NULL;
	ret->origin = hash_number(ret->origin, number);
	if (at[1] == ' ')
		return at + 2;
	ret->hint = number;
	at = strchr(at, ':');
	return at ? at + 1 + (at[1] == ' ' && at[2] != ' ') : NULL;
}

/* kubectl's "[pod/NAME/CONTAINER] ". */
static const char *read_pod(const char *start, struct log_line_parts *ret)
{
	const char *end = text_starts_with(start, "[pod/") ? strchr(start, ']') : NULL;

	if (!end || end - start > PREFIX_ITEM_BYTES_MAX)
		return NULL;
	ret->host = start + strlen("[pod/");
	ret->host_length = strcspn(ret->host, "/]");
	add_origin(ret, start, end);
	return end + 1 + (end[1] == ' ');
}

/* Ray's "(Worker pid=12, ip=10.0.0.3) ". */
static const char *read_actor(const char *start, struct log_line_parts *ret)
{
	const char *end = memchr(start, ')', strnlen(start, PREFIX_ITEM_BYTES_MAX));
	const char *pid = end ? memmem(start, end - start, "pid=", strlen("pid=")) : NULL;
	int64_t number;
	const char *rest = pid ? read_number(pid + strlen("pid="), &number) : NULL;

	if (!rest)
		return NULL;
	ret->pid = number;
	if (text_starts_with(rest, ", ip=")) {
		ret->host = rest + strlen(", ip=");
		ret->host_length = end - ret->host;
	}
	add_origin(ret, pid, end);
	return end + 1 + (end[1] == ' ');
}

static const char *read_item(const char *at, struct log_line_parts *ret)
{
	if (*at == '(')
		return read_actor(at, ret);
	if (*at == '[' && is_digit(at[1]))
		return read_numbered(at, ret) ?: read_stamp(at, ret);
	if (*at == '[')
		return read_role(at, ret) ?: read_pod(at, ret);
	if (ret->tag < 0 && (is_digit(*at) || *at == ' '))
		return read_stamp(at, ret) ?: read_label(at, ret);
	return NULL;
}

void prefix_read(const char *line, size_t length, struct log_line_parts *ret)
{
	*ret = (struct log_line_parts){
		.whole = line, .text = line, .hint = NO_NUMBER, .tag = NO_NUMBER
	};
	for (int i = 0; i < PREFIX_ITEMS_MAX; i++) {
		const char *label = ret->label, *next = read_item(ret->text, ret);

		if (!next)
			break;
		ret->label = ret->label == label ? NULL : ret->label;
		ret->text = next;
	}
	ret->length = line + length - ret->text;
}

char *prefix_next_tag(char *text)
{
	for (char *at = text; (at = strstr(at, "[rank")); at++) {
		struct log_line_parts found = { .tag = NO_NUMBER };

		if (read_role(at, &found) && found.tag >= 0)
			return at;
	}
	return NULL;
}

void prefix_find_tag(struct log_line_parts *parts)
{
	const char *end = parts->text + parts->length;

	for (const char *at; (at = prefix_next_tag((char *)parts->text));) {
		struct log_line_parts found = { .tag = NO_NUMBER };

		parts->text = read_role(at, &found);
		parts->tag = found.tag;
		parts->length = end - parts->text;
	}
}

static int64_t to_ns(struct tm *parts, const char *fraction)
{
	int64_t ns = 0, unit = NS_PER_S;

	if (parts->tm_year < YEAR_MIN || parts->tm_year > YEAR_MAX)
		return 0;
	if (*fraction == '.' || *fraction == ',')
		while (is_digit(*++fraction) && (unit /= 10))
			ns += unit * (*fraction - '0');
	parts->tm_isdst = -1;

	time_t seconds = mktime(parts);

	return seconds > 0 ? seconds * NS_PER_S + ns : 0;
}

/* "[E1231 22:14:39.757 " or "W0102 05:49:20.735 ". The month may lack its zero. */
static int64_t read_glog_time(const char *at, int64_t written_ns)
{
	time_t latest = written_ns / NS_PER_S + 2 * DAY_S;
	struct tm parts = { 0 };
	int64_t date;

	at = strchr("EWIF", *at) ? read_number(at + 1, &date) : NULL;
	if (!at || *at != ' ' || date < 101 || date > 1231 || !localtime_r(&latest, &parts))
		return 0;
	parts.tm_year -= (parts.tm_mon + 1) * 100 + parts.tm_mday < date;
	parts.tm_mon = (int)(date / 100) - 1;
	parts.tm_mday = (int)(date % 100);
	at = strptime(at + 1, "%T", &parts);
	return at ? to_ns(&parts, at) : 0;
}

/* PyTorch's own stamp comes first: a launcher's may be in another time zone. */
int64_t prefix_read_time(const struct log_line_parts *parts, int64_t written_ns)
{
	const char *text = parts->text + (*parts->text == '[');
	int64_t time_ns = *text ? read_glog_time(text, written_ns) : 0;
	const char *stamp = parts->stamp ?: is_date(text) ? text : NULL;
	struct tm fields = { 0 };

	if (time_ns || !stamp)
		return time_ns;
	stamp = strptime(stamp, "%Y-%m-%d", &fields);
	stamp = stamp && *stamp ? strptime(stamp + 1, "%T", &fields) : NULL;
	if (stamp && stamp[strspn(stamp, ".,0123456789")] == 'Z') {
		time_t seconds = timegm(&fields);

		localtime_r(&seconds, &fields);
	}
	return stamp ? to_ns(&fields, stamp) : 0;
}
