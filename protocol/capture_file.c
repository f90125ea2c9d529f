// SPDX-License-Identifier: MIT
#include "protocol/capture_file.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/array.h"
#include "base/file.h"
#include "protocol/delta.h"

#define MAGIC "\x89HDX\r\n\x1a\n"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define MAGIC_HEAD_SIZE 4 /* that even a transfer as text leaves as it is */
#define CHUNK_SIZE (64 << 10)
#define CHANGES_BYTES (64 << 10) /* in a record, give or take a sample */
#define WHOLE_VERSION 1
#define SCRATCH_BYTES_MAX (256 << 20)
/* Decoded bytes for each byte of a file: a small file may not unpack into all of memory. */
#define EXPANSION_MAX 4096 /* past it the file is refused; the first 256 MiB do not count */
#define EXPANSION_FLOOR (256ULL << 20)

enum record_kind {
	RECORD_END = 0,
	RECORD_INFO = 1,
	RECORD_STACK = 2,
	RECORD_MEMBERS = 3,
	RECORD_HOST = 4,
	RECORD_PROCESS = 5,
	RECORD_SAMPLE = 6,  /* of the process before it */
	RECORD_CHANGES = 7, /* processes and their samples, as differences */
};

/* What a RECORD_CHANGES holds, each after this number. */
enum change_kind {
	CHANGE_PROCESS = 0,
	CHANGE_SAMPLE = 1,
};

/* The index, plus one, of the latest process of each role that has a sample; or 0. */
struct role_bases {
	uint32_t latest[PROCESS_HELPER + 1];
};

/* What the sample at @place of the process at @index is stored against, or NULL. */
static const struct sample *sample_base(const struct capture *capture, uint32_t index,
					uint32_t place, struct role_bases *bases)
{
	const struct process *process = &capture->processes[index];

	if (place)
		return &process->samples[place - 1];

	uint32_t before = bases->latest[process->role];

	bases->latest[process->role] = index + 1;
	return before ? capture->processes[before - 1].samples : NULL;
}

struct __attribute__((packed)) record_head {
	uint8_t kind;
	uint32_t size;
};

DEFINE_CLEANUP(ZSTD_CCtx, ZSTD_freeCCtx)

struct packer {
	ZSTD_CCtx *zstd;
	msgpack_sbuffer record;
	msgpack_sbuffer *out;
	int result; /* the first failure */
};

static void compress(struct packer *packer, const void *bytes, size_t size, ZSTD_EndDirective mode)
{
	ZSTD_inBuffer input = { bytes, size, 0 };
	char chunk[CHUNK_SIZE];
	size_t left;

	do {
		ZSTD_outBuffer output = { chunk, sizeof(chunk), 0 };

		left = ZSTD_compressStream2(packer->zstd, &output, &input, mode);
		if (ZSTD_isError(left) || msgpack_sbuffer_write(packer->out, chunk, output.pos))
			packer->result = -ENOMEM;
	} while (!packer->result && (mode == ZSTD_e_end ? left : input.pos < size));
}

static void put_bytes(struct packer *packer, enum record_kind kind, const msgpack_sbuffer *bytes)
{
	if (bytes->size > CAPTURE_RECORD_BYTES_MAX)
		packer->result = -E2BIG;
	if (packer->result)
		return;

	struct record_head head = { kind, bytes->size };
	compress(packer, &head, sizeof(head), ZSTD_e_continue);
	compress(packer, bytes->data, bytes->size, ZSTD_e_continue);
}

static void put_record(struct packer *packer, enum record_kind kind, const struct codec_type *type,
		       const void *value)
{
	msgpack_sbuffer_clear(&packer->record);
	packer->result = packer->result ?: codec_encode(type, value, &packer->record);
	put_bytes(packer, kind, &packer->record);
}

static void put_changes(struct packer *packer, struct delta_writer *writer, size_t least)
{
	if (writer->failed)
		packer->result = -ENOMEM;
	if (writer->bytes.size < least)
		return;
	put_bytes(packer, RECORD_CHANGES, &writer->bytes);
	msgpack_sbuffer_clear(&writer->bytes);
}

static void put_processes_as_changes(struct packer *packer, const struct capture *capture)
{
	_cleanup_(delta_writer_deinit) struct delta_writer writer = { 0 };
	struct role_bases bases = { 0 };

	for (uint32_t i = 0; i < capture->process_count; i++) {
		const struct process *process = &capture->processes[i];

		delta_put_number(&writer, CHANGE_PROCESS);
		delta_put(&writer, &process_codec, process, i ? process - 1 : NULL);
		for (uint32_t place = 0; place < process->sample_count; place++) {
			delta_put_number(&writer, CHANGE_SAMPLE);
			delta_put(&writer, &sample_codec, &process->samples[place],
				  sample_base(capture, i, place, &bases));
			put_changes(packer, &writer, CHANGES_BYTES);
		}
		put_changes(packer, &writer, CHANGES_BYTES);
	}
	put_changes(packer, &writer, 1);
}

static void put_process(struct packer *packer, const struct process *process)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(CAPTURE_BYTES_MAX);

	put_record(packer, RECORD_PROCESS, &process_codec, process);
	for_each_item(sample, process->samples, process->sample_count) {
		const struct sample *previous = sample == process->samples ? NULL : sample - 1;
		struct sample changes;

		if (sample_drop_unchanged(sample, previous, &scratch, &changes))
			packer->result = -ENOMEM;
		put_record(packer, RECORD_SAMPLE, &sample_codec, &changes);
	}
}

int capture_file_encode(const struct capture *capture, msgpack_sbuffer *out)
{
	_cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *zstd = ZSTD_createCCtx();
	const struct dictionary *dictionary = &capture->dictionary;
	struct packer packer = { .zstd = zstd, .out = out };
	const struct members *members = NULL;
	const struct stack *stack = NULL;
	uint32_t version = capture->info.is_summary ? CAPTURE_FILE_VERSION : WHOLE_VERSION;

	if (!zstd || msgpack_sbuffer_write(out, MAGIC, MAGIC_SIZE) ||
	    msgpack_sbuffer_write(out, (const char *)&version, sizeof(version)))
		return -ENOMEM;
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);

	put_record(&packer, RECORD_INFO, &capture_info_codec, &capture->info);
	while ((stack = dictionary_next_stack(dictionary, stack)))
		put_record(&packer, RECORD_STACK, &stack_codec, stack);
	while ((members = dictionary_next_members(dictionary, members)))
		put_record(&packer, RECORD_MEMBERS, &members_codec,
			   &(struct members){ .ranks = members->ranks, .count = members->count });
	for_each_item(host, capture->hosts, capture->host_count)
		put_record(&packer, RECORD_HOST, &host_codec, host);
	if (capture->info.is_summary)
		put_processes_as_changes(&packer, capture);
	else
		for_each_item(process, capture->processes, capture->process_count)
			put_process(&packer, process);
	compress(&packer, &(struct record_head){ RECORD_END, 0 }, sizeof(struct record_head),
		 ZSTD_e_end);
	msgpack_sbuffer_destroy(&packer.record);
	return packer.result;
}

struct unpacker {
	ZSTD_DCtx *zstd;
	ZSTD_inBuffer input;
	uint64_t budget; /* of bytes still to unpack */
	bool ended;	 /* the frame is complete, and its checksum matched */
	char *record;
	size_t record_capacity;
	struct capture *capture;
	struct delta_cache *cache;
	struct role_bases bases;
};

static void unpacker_deinit(struct unpacker *unpacker)
{
	ZSTD_freeDCtx(unpacker->zstd);
	free(unpacker->record);
	free(unpacker->cache);
	capture_destroy(unpacker->capture);
}

/* Unpack exactly @size bytes. With none, go on to the end of the frame. */
static int decompress(struct unpacker *unpacker, void *ret, size_t size, struct error *err)
{
	ZSTD_outBuffer output = { ret, size, 0 };

	if (size > unpacker->budget)
		return error_say(err, -EFBIG, "it unpacks to over %d times its size",
				 EXPANSION_MAX);
	unpacker->budget -= size;
	while (size ? output.pos < size : !unpacker->ended) {
		size_t before = output.pos + unpacker->input.pos;
		size_t hint = unpacker->ended ? 0
					      : ZSTD_decompressStream(unpacker->zstd, &output,
								      &unpacker->input);

		if (ZSTD_isError(hint))
			return error_say(err, -EBADMSG, "%s", ZSTD_getErrorName(hint));
		if (output.pos + unpacker->input.pos == before)
			return unpacker->input.pos == unpacker->input.size
				       ? -ENODATA
				       : error_say(err, -EBADMSG,
						   "its records do not end with its data");
		unpacker->ended = hint == 0;
	}
	return 0;
}

static int take_process(struct capture *capture, struct reader *reader)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	uint32_t count = capture->process_count;
	struct process process;
	int result =
		delta_take(reader, &process_codec, count ? &capture->processes[count - 1] : NULL,
			   &scratch, NULL, &process)
			?: capture_add_process(capture, &process);

	return result < 0 ? result : 0;
}

static int take_sample(struct unpacker *unpacker, struct reader *reader)
{
	struct capture *capture = unpacker->capture;
	uint32_t index = capture->process_count - 1;
	const struct sample *base = sample_base(
		capture, index, capture->processes[index].sample_count, &unpacker->bases);
	struct sample sample;
	int result =
		delta_take(reader, &sample_codec, base, &capture->arena, unpacker->cache, &sample);

	if (result)
		return result;

	/* What it shares takes no bytes, but still makes work. */
	size_t weight = sample_weight(&sample);

	if (weight > unpacker->budget)
		return -EFBIG;
	unpacker->budget -= weight;
	return capture_add_sample(capture, index, &sample);
}

static int add_changes(struct unpacker *unpacker, size_t size, struct error *err)
{
	struct reader reader = READER_INIT(unpacker->record, size);
	struct capture *capture = unpacker->capture;
	size_t limit = capture->arena.limit;
	int result = 0;

	unpacker->cache = unpacker->cache ?: calloc(1, sizeof(*unpacker->cache));
	if (!unpacker->cache)
		result = -ENOMEM;
	capture->arena.limit = MIN(limit, capture->arena.used + SCRATCH_BYTES_MAX);
	while (!result && reader_left(&reader)) {
		uint64_t kind = reader_varint(&reader);

		if (kind == CHANGE_PROCESS)
			result = take_process(capture, &reader);
		else if (kind == CHANGE_SAMPLE && capture->process_count)
			result = take_sample(unpacker, &reader);
		else
			result = -EBADMSG;
	}
	capture->arena.limit = limit;
	if (result == -EFBIG)
		return error_say(err, result, "it unpacks to over %d times its size",
				 EXPANSION_MAX);
	return result ? error_say(err, result, "a record of changes %s",
				  result == -ENOMEM ? "does not fit in memory" : "makes no sense")
		      : 0;
}

static int add_record(struct unpacker *unpacker, const struct record_head *head, struct error *err)
{
	static const struct codec_type *const types[] = {
		[RECORD_INFO] = &capture_info_codec, [RECORD_STACK] = &stack_codec,
		[RECORD_MEMBERS] = &members_codec,   [RECORD_HOST] = &host_codec,
		[RECORD_PROCESS] = &process_codec,   [RECORD_SAMPLE] = &sample_codec,
	};
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct capture *capture = unpacker->capture;
	union {
		struct capture_info info;
		struct stack stack;
		struct members members;
		struct host host;
		struct process process;
		struct sample sample;
	} value;

	if (head->kind > RECORD_CHANGES)
		return 0; /* added by a later release */
	if ((head->kind == RECORD_INFO) != !capture)
		return error_say(err, -EBADMSG, "its records are out of order");
	if (head->kind == RECORD_CHANGES)
		return add_changes(unpacker, head->size, err);

	struct arena *arena = head->kind == RECORD_SAMPLE ? &capture->arena : &scratch;
	int result =
		codec_decode(types[head->kind], unpacker->record, head->size, arena, err, &value);
	if (result)
		return result;

	if (head->kind == RECORD_INFO)
		result = capture_create(&value.info, &unpacker->capture);
	else if (head->kind == RECORD_STACK)
		result = dictionary_add_stack(&capture->dictionary, &value.stack) ? 0 : -ENOMEM;
	else if (head->kind == RECORD_MEMBERS)
		result = dictionary_add_members(&capture->dictionary, &value.members) ? 0 : -ENOMEM;
	else if (head->kind == RECORD_HOST)
		result = capture_add_host(capture, &value.host);
	else if (head->kind == RECORD_PROCESS)
		result = capture_add_process(capture, &value.process);
	else
		result = capture_add_sample(capture, capture->process_count - 1, &value.sample);
	if (result < 0)
		return error_say(err, result, "a %s record %s", types[head->kind]->name,
				 result == -ENOMEM ? "does not fit in memory" : "makes no sense");
	return 0;
}

static int read_records(struct unpacker *unpacker, struct error *err)
{
	uint64_t memory_max = unpacker->budget;

	for (;;) {
		struct record_head head;
		int result = decompress(unpacker, &head, sizeof(head), err);

		if (result)
			return result;
		if (head.kind == RECORD_END)
			break;
		if (!head.size || head.size > CAPTURE_RECORD_BYTES_MAX)
			return error_say(err, -EBADMSG, "a record claims %u bytes", head.size);
		if (array_reserve(unpacker->record, unpacker->record_capacity, head.size))
			return error_say(err, -ENOMEM, "a record does not fit in memory");
		result = decompress(unpacker, unpacker->record, head.size, err)
				 ?: add_record(unpacker, &head, err);
		if (result)
			return result;
		if (unpacker->capture && unpacker->capture->arena.used > memory_max)
			return error_say(err, -EFBIG, "it unpacks to over %d times its size",
					 EXPANSION_MAX);
	}
	if (!unpacker->capture)
		return error_say(err, -EBADMSG, "it has no records");
	return decompress(unpacker, NULL, 0, err);
}

static int read_header(struct reader *reader, const char *name, struct error *err)
{
	if (!reader->size)
		return error_say(err, -ENODATA, "%s is empty", name);
	if (memcmp(reader->bytes, MAGIC, reader->size < MAGIC_SIZE ? reader->size : MAGIC_SIZE))
		return error_say(err, -ENOMSG, "%s is not a hangdx capture", name);

	uint32_t version = reader_le_at(reader, MAGIC_SIZE, sizeof(version));
	if (reader->failed)
		return error_say(err, -ENODATA, "%s is truncated", name);
	if (version > CAPTURE_FILE_VERSION) {
		error_say(err, -ENOTSUP, "%s has capture format %u, and this hangdx reads up to %d",
			  name, version, CAPTURE_FILE_VERSION);
		error_remedy(err, "open it with a newer hangdx");
		return -ENOTSUP;
	}
	return version ? 0 : error_say(err, -EBADMSG, "%s is damaged: its format is 0", name);
}

int capture_file_decode(const void *bytes, size_t size, const char *name, struct error *err,
			struct capture **ret)
{
	_cleanup_(unpacker_deinit) struct unpacker unpacker = {
		.zstd = ZSTD_createDCtx(),
		.budget = EXPANSION_FLOOR + (uint64_t)size * EXPANSION_MAX,
	};
	struct reader reader = READER_INIT(bytes, size);
	struct error cause = { 0 };
	int result = read_header(&reader, name, err);

	if (result)
		return result;
	if (!unpacker.zstd)
		return error_set(err, -ENOMEM, "cannot read %s", name);
	unpacker.input = (ZSTD_inBuffer){ bytes, size, reader.at };

	result = read_records(&unpacker, &cause);
	if (result == -ENODATA) {
		error_say(err, result, "%s is truncated: it ends after %zu bytes", name, size);
		error_remedy(err, "copy it again from where it was saved");
		return result;
	}
	if (result)
		return error_say(err, result, "%s is damaged: %s", name, cause.message);
	*ret = take_ptr(unpacker.capture);
	return 0;
}

int capture_file_write(const msgpack_sbuffer *bytes, const char *path, struct error *err)
{
	return file_replace(path, bytes->data, bytes->size, 0644, err);
}

int capture_file_save(const struct capture *capture, const char *path, struct error *err)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	int result = capture_file_encode(capture, &bytes);

	if (result)
		return error_set(err, result, "cannot write %s", path);
	return capture_file_write(&bytes, path, err);
}

bool capture_file_has_magic(const void *bytes, size_t size)
{
	return size >= MAGIC_SIZE && memcmp(bytes, MAGIC, MAGIC_HEAD_SIZE) == 0;
}

int capture_file_load(const char *path, struct error *err, struct capture **ret)
{
	_cleanup_(freep) char *bytes = NULL;
	size_t size;
	int result = file_read(AT_FDCWD, path, CAPTURE_FILE_BYTES_MAX, &bytes, &size);

	if (result == -EFBIG)
		return error_say(err, result, "%s is larger than %llu GiB", path,
				 (unsigned long long)CAPTURE_FILE_BYTES_MAX >> 30);
	if (result)
		return error_set(err, result, "cannot read %s", path);
	return capture_file_decode(bytes, size, path, err, ret);
}
