// SPDX-License-Identifier: MIT
#include "node/agent/summarizer.h"

#include "base/clock.h"
#include "base/text.h"
#include "node/agent/sample_summary.h"
#include "protocol/summary.h"

#define PART_BYTES (1 << 20) /* give or take a process */
#define SUMMARIZER_BYTES_MAX (1ULL << 30)
/* Both are well below what the analysis takes for work. */
#define IDLE_CPU_PERCENT 2
#define IDLE_BYTES 4096

struct summarized {
	struct kept_threads kept;
	struct sample last;  /* summary that was sent */
	uint32_t read_count; /* of its samples, by kept_threads_add() */
	uint32_t sent_count; /* likewise */
	uint32_t number;     /* as the hub counts it, once it is told of */
	uint32_t owner;	     /* for a child, the index of its rank's process; else INDEX_NONE */
	bool is_needed;	     /* as a process of its own */
	bool is_told;
	bool has_other_threads; /* in some sample than in the first, of those that are kept */
};

struct summarizer {
	struct capture *whole;
	struct summary_context context;
	struct summarized *processes; /* in step with those of @whole */
	uint32_t process_count;
	uint32_t told_count;
	bool has_news_of_host;
	struct index sent_members;

	/* Of the part that is being written. */
	struct delta_writer writer;
	struct members last_members;
	struct sample last_first;
};

int summarizer_create(const struct dictionary *dictionary, struct summarizer **ret)
{
	_cleanup_(summarizer_destroyp) struct summarizer *summarizer =
		calloc(1, sizeof(*summarizer));

	if (!summarizer || capture_create(&(struct capture_info){ 0 }, &summarizer->whole) ||
	    capture_add_host(summarizer->whole, &(struct host){ 0 }) < 0)
		return -ENOMEM;
	summarizer->whole->arena.limit = SUMMARIZER_BYTES_MAX;
	summarizer->context =
		(struct summary_context){ dictionary, &summarizer->whole->arena, { 0 } };
	*ret = take_ptr(summarizer);
	return 0;
}

void summarizer_destroy(struct summarizer *summarizer)
{
	if (!summarizer)
		return;
	capture_destroy(summarizer->whole);
	delta_writer_deinit(&summarizer->writer);
	free(summarizer);
}

static uint32_t find_owner(const struct capture *whole, const struct process *child)
{
	for (uint32_t i = whole->process_count; child->role == PROCESS_CHILD && i-- > 0;)
		if (whole->processes[i].role == PROCESS_RANK &&
		    whole->processes[i].rank == child->rank)
			return i;
	return INDEX_NONE;
}

int summarizer_add_selection(struct summarizer *summarizer, const struct selection *selection)
{
	struct capture *whole = summarizer->whole;
	int result = codec_copy(&job_codec, &selection->job, &whole->arena, &whole->info.job)
			     ?: capture_set_host(whole, 0, &selection->host);

	summarizer->has_news_of_host = true;
	for (uint32_t i = 0; i < selection->process_count && result >= 0; i++) {
		struct process process = selection->processes[i];
		uint32_t owner = find_owner(whole, &process);

		process.host = 0;
		result = arena_push(&whole->arena, summarizer->processes, summarizer->process_count,
				    (struct summarized){ .owner = owner,
							 .is_needed = owner == INDEX_NONE })
				 ? capture_add_process(whole, &process)
				 : -ENOMEM;
	}
	return result < 0 ? result : 0;
}

int summarizer_add_sample(struct summarizer *summarizer, uint32_t index,
			  const struct sample *changes)
{
	struct sample copy;

	return codec_copy(&sample_codec, changes, &summarizer->whole->arena, &copy)
		       ?: capture_add_sample(summarizer->whole, index, &copy);
}

static void read_new_samples(struct summary_context *context, const struct process *process,
			     struct summarized *own)
{
	bool has_grown = false, had_other_threads = own->has_other_threads;
	uint32_t first_new = own->read_count;

	for (; own->read_count < process->sample_count; own->read_count++)
		has_grown |=
			kept_threads_add(&own->kept, context, &process->samples[own->read_count]);
	for (uint32_t i = has_grown ? 1 : first_new ?: 1; i < process->sample_count; i++)
		own->has_other_threads |=
			!kept_threads_match(&own->kept, process->samples, &process->samples[i]);
	if (has_grown || own->has_other_threads != had_other_threads)
		own->sent_count = 0;
}

static uint64_t count_bytes(const struct sample *sample)
{
	return sample->read_bytes + sample->written_bytes + sample->sent_bytes +
	       sample->received_bytes;
}

static bool has_gap(const struct sample *sample, const struct gap *wanted)
{
	for_each_item(gap, sample->gaps, sample->gap_count)
		if (text_equal(gap->what, wanted->what))
			return true;
	return false;
}

/* True if the newest sample of @child shows no work, and says nothing that @parent does not. */
static bool adds_nothing(const struct process *child, const struct process *parent)
{
	if (!child->sample_count || !parent->sample_count)
		return false;

	const struct sample *first = child->samples, *last = first + child->sample_count - 1;
	const struct sample *beside = &parent->samples[parent->sample_count - 1];

	for_each_item(gap, last->gaps, last->gap_count)
		if (!has_gap(beside, gap))
			return false;
	return last->status == SAMPLE_READ && beside->status == SAMPLE_READ && last->thread_count &&
	       !last->recorder && !last->gpu && !(last->excerpts && last->excerpts->source_count) &&
	       last->reaped_faults == first->reaped_faults &&
	       count_bytes(last) - count_bytes(first) < IDLE_BYTES &&
	       (last->cpu_us - first->cpu_us) * NS_PER_US <=
		       (uint64_t)(last->time_ns - first->time_ns) / 100 * IDLE_CPU_PERCENT;
}

static bool is_awaited(const struct summarizer *summarizer, uint32_t pid)
{
	for_each_item(other, summarizer->processes, summarizer->process_count)
		for_each_item(awaited, other->kept.awaited_pids,
			      other->is_needed ? other->kept.awaited_count : 0)
			if (*awaited == pid)
				return true;
	return false;
}

/* Return: true if it has found any. Their waits may lead to further ones. */
static bool find_needed_children(struct summarizer *summarizer, uint32_t round)
{
	const struct process *processes = summarizer->whole->processes;
	bool has_found = false;

	for_each_item(own, summarizer->processes, summarizer->process_count) {
		const struct process *child = &processes[own - summarizer->processes];

		if (own->is_needed)
			continue;

		struct summarized *owner = &summarizer->processes[own->owner];

		if (!own->kept.is_active && !owner->kept.awaits_children &&
		    adds_nothing(child, &processes[own->owner]) &&
		    !is_awaited(summarizer, child->pid))
			continue;
		own->is_needed = has_found = true;
		/* Its threads were counted among its owner's in each earlier round that read it. */
		if (child->sample_count && child->samples->round < round)
			owner->sent_count = 0;
	}
	return has_found;
}

static void put_found(struct summarizer *summarizer)
{
	struct capture *whole = summarizer->whole;
	struct selection selection = { .job = whole->info.job, .host = *whole->hosts };

	for_each_item(own, summarizer->processes, summarizer->process_count) {
		if (!own->is_needed || own->is_told)
			continue;
		own->is_told = true;
		own->number = summarizer->told_count++;
		arena_push(&whole->arena, selection.processes, selection.process_count,
			   whole->processes[own - summarizer->processes]);
	}
	if (!selection.process_count && !summarizer->has_news_of_host)
		return;
	summarizer->has_news_of_host = false;
	delta_put_number(&summarizer->writer, SUMMARY_FOUND);
	delta_put(&summarizer->writer, &selection_codec, &selection, NULL);
}

/* Nearly every host is the first to name some small group, and each fetch is a round trip. */
static void put_members(struct summarizer *summarizer, uint64_t id)
{
	const struct members *members = dictionary_members(summarizer->context.dictionary, id);
	uint32_t count = summarizer->sent_members.count;

	if (!members || members->count > SUMMARY_MEMBERS_MAX ||
	    index_add(&summarizer->sent_members, summarizer->context.arena, id) != count)
		return;

	const struct members without_id = { .ranks = members->ranks, .count = members->count };

	delta_put_number(&summarizer->writer, SUMMARY_MEMBERS);
	delta_put(&summarizer->writer, &members_codec, &without_id, &summarizer->last_members);
	summarizer->last_members = without_id;
}

static void add_idle_children(struct summarizer *summarizer, uint32_t index, struct sample *summary)
{
	for (uint32_t i = index + 1; i < summarizer->process_count; i++) {
		const struct process *child = &summarizer->whole->processes[i];

		if (summarizer->processes[i].is_needed || summarizer->processes[i].owner != index)
			continue;
		for_each_item(sample, child->samples, child->sample_count)
			if (sample->round == summary->round)
				sample_summary_add_child(&summarizer->context, sample, summary);
	}
}

static void put_next_sample(struct summarizer *summarizer, uint32_t index)
{
	struct summarized *own = &summarizer->processes[index];
	const struct sample *whole = &summarizer->whole->processes[index].samples[own->sent_count];
	struct sample summary = sample_summary_make(&summarizer->context, whole, &own->kept,
						    !own->has_other_threads);
	bool is_first = !own->sent_count++;

	add_idle_children(summarizer, index, &summary);
	if (summarizer->context.arena->failed)
		return;
	for (uint32_t i = 0; summary.recorder && i < summary.recorder->group_count; i++)
		put_members(summarizer, summary.recorder->groups[i].members_id);
	delta_put_number(&summarizer->writer, is_first ? SUMMARY_FIRST : SUMMARY_NEXT);
	delta_put_number(&summarizer->writer, own->number);
	delta_put(&summarizer->writer, &sample_codec, &summary,
		  is_first ? &summarizer->last_first : &own->last);
	own->last = summary;
	if (is_first)
		summarizer->last_first = summary;
}

int summarizer_end_round(struct summarizer *summarizer, uint32_t round,
			 void (*send)(void *context, const struct summary_part *part),
			 void *context)
{
	const struct process *processes = summarizer->whole->processes;
	msgpack_sbuffer *bytes = &summarizer->writer.bytes;
	uint32_t count = summarizer->process_count, next = 0;

	for (uint32_t i = 0; i < count; i++)
		read_new_samples(&summarizer->context, &processes[i], &summarizer->processes[i]);
	while (find_needed_children(summarizer, round))
		;
	put_found(summarizer);
	do {
		for (; next < count && bytes->size < PART_BYTES; next++) {
			const struct summarized *own = &summarizer->processes[next];

			while (own->is_told && own->sent_count < processes[next].sample_count)
				put_next_sample(summarizer, next);
		}
		if (summarizer->writer.failed || summarizer->context.arena->failed)
			return -ENOMEM;
		send(context, &(struct summary_part){ (uint8_t *)bytes->data, bytes->size, round,
						      next == count });
		msgpack_sbuffer_clear(bytes);
		summarizer->last_members = (struct members){ 0 };
		summarizer->last_first = (struct sample){ 0 };
	} while (next < count);
	return 0;
}
