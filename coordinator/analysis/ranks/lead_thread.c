// SPDX-License-Identifier: MIT
#include "coordinator/analysis/ranks/lead_thread.h"

#include "base/text.h"
#include "coordinator/analysis/ranks/thread_chain.h"

#define DEFAULT_GROUP "0"

static const struct operation *newest_of(const struct comm_group *group)
{
	const struct operation *pending =
		group->pending_count ? &group->pending[group->pending_count - 1] : NULL;

	return pending && (!group->latest || pending->order > group->latest->order) ? pending
										    : group->latest;
}

static const struct recorder *last_recorder(const struct rank_entry *entry)
{
	for (ptrdiff_t i = entry->last - entry->first; entry->first && i >= 0; i--)
		if (entry->first[i].recorder)
			return entry->first[i].recorder;
	return NULL;
}

static bool is_main(const struct rank_entry *entry, const struct operation *operation)
{
	return sample_plain_tid(entry->last, operation->tid) == entry->process->pid;
}

/* True if the main thread has an operation unfinished or, in the user's code, issued the last. */
static bool main_issues(const struct rank_entry *entry, bool is_users)
{
	const struct recorder *recorder = last_recorder(entry);
	const struct operation *newest = NULL;

	for (uint32_t i = 0; recorder && i < recorder->group_count; i++) {
		const struct comm_group *group = &recorder->groups[i];
		const struct operation *last = newest_of(group);

		for_each_item(operation, group->pending, group->pending_count)
			if (is_main(entry, operation))
				return true;
		if (last && (!newest || last->order > newest->order))
			newest = last;
	}
	return is_users && newest && is_main(entry, newest);
}

/* One that oversees runs none of the user's code, or is seen to rest. */
static bool main_works(const struct rank_table *table, const struct rank_entry *entry)
{
	bool is_users = false, rests = false;

	for (const struct sample *sample = entry->first; sample;
	     sample = rank_entry_next_sample(entry, sample)) {
		const struct thread *main = sample->threads;
		const struct stack_info *info = sample->thread_count
							? rank_table_stack_info(table, main)
							: &stack_info_none;

		if (!info->stack || thread_is_stopped(main))
			continue;
		if (info->call.kind != CALL_NONE ||
		    info->marks & (MARK_BACKWARD | MARK_LOADER_WAIT | MARK_AT_EXIT))
			return true;
		is_users |= info->user_count;
		rests |= main->activity->wait.kind == WAIT_THREAD || thread_is_idle(main);
	}
	return (is_users && !rests) || main_issues(entry, is_users);
}

static bool may_lead(const struct rank_table *table, const struct sample *sample, uint32_t tid)
{
	const struct thread *thread = tid ? sample_thread(sample, tid) : NULL;

	return thread && thread != sample->threads &&
	       rank_table_stack_info(table, thread)->has_python &&
	       !library_name_is(NAME_BACKWARD_THREAD, thread->activity->name);
}

/* The other thread that last used the default group, or else any group; or 0. */
static uint32_t find_issuer(const struct rank_table *table, const struct rank_entry *entry)
{
	const struct recorder *recorder = last_recorder(entry);
	const struct operation *best = NULL;

	for (uint32_t i = 0; recorder && i < recorder->group_count; i++) {
		const struct operation *last = newest_of(&recorder->groups[i]);

		if (!last || !may_lead(table, entry->last, last->tid))
			continue;
		if (text_equal(recorder->groups[i].name, DEFAULT_GROUP))
			return last->tid;
		if (!best || last->order > best->order)
			best = last;
	}
	return best ? best->tid : 0;
}

static uint32_t find_lead(const struct rank_table *table, const struct rank_entry *entry)
{
	const struct sample *sample = entry->last;
	uint32_t issuer = find_issuer(table, entry);

	if (issuer || rank_table_stack_info(table, sample->threads)->user_count)
		return issuer;

	/* An idle worker of Ray has no other use for its main thread. */
	const struct thread *only =
		rank_table_stack_info(table, sample->threads)->marks & MARK_COMMAND_LOOP
			? sample_only_user_thread(table, sample, sample->threads)
			: NULL;

	return only ? only->tid : 0;
}

static bool main_mostly_sleeps(const struct rank_entry *entry)
{
	int balance = 0;

	for (const struct sample *sample = entry->first; sample;
	     sample = rank_entry_next_sample(entry, sample))
		if (sample->thread_count)
			balance += sample->threads->activity->wait.kind == WAIT_SLEEP ? 1 : -1;
	return balance >= 0;
}

static const struct operation *newest_in_default_group(const struct recorder *recorder)
{
	for (uint32_t i = 0; recorder && i < recorder->group_count; i++)
		if (text_equal(recorder->groups[i].name, DEFAULT_GROUP) &&
		    recorder->groups[i].pending_count)
			return newest_of(&recorder->groups[i]);
	return NULL;
}

/* The main threads mostly sleep, while another is held in a collective of the default group. */
static bool mains_only_send_heartbeats(const struct rank_table *table)
{
	bool is_held = false;

	for_each_item(entry, table->ranks, table->rank_count) {
		if (!entry->last || !entry->last->thread_count)
			continue;
		if (!main_mostly_sleeps(entry))
			return false;

		const struct operation *before = newest_in_default_group(entry->first->recorder);
		const struct operation *after = newest_in_default_group(last_recorder(entry));

		is_held |= before && after && before->order == after->order &&
			   after->kind == OPERATION_COLLECTIVE &&
			   may_lead(table, entry->last, after->tid);
	}
	return is_held;
}

static bool any_main_works(const struct rank_table *table)
{
	for_each_item(entry, table->ranks, table->rank_count)
		if (entry->last && entry->last->thread_count && main_works(table, entry))
			return true;
	return false;
}

void lead_threads_find(struct rank_table *table)
{
	if (any_main_works(table) && !mains_only_send_heartbeats(table))
		return;
	for_each_item(entry, table->ranks, table->rank_count)
		if (entry->last && entry->last->thread_count)
			entry->lead_tid = find_lead(table, entry);
}
