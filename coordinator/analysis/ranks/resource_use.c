// SPDX-License-Identifier: MIT
#include "coordinator/analysis/ranks/resource_use.h"

#include <limits.h>
#include <sys/param.h>

#include "base/text.h"
#include "coordinator/analysis/thresholds.h"

static unsigned int percent_of_time(uint64_t from_us, uint64_t to_us, int64_t span_ns)
{
	if (to_us <= from_us || span_ns <= 0)
		return 0;
	return MIN(100.0 * NS_PER_US * (to_us - from_us) / span_ns, 1e6);
}

static const struct sample *first_with_threads(const struct process *process)
{
	for_each_item(sample, process->samples, process->sample_count)
		if (sample->thread_count)
			return sample;
	return NULL;
}

unsigned int chain_link_cpu_percent(const struct chain_link *link)
{
	const struct sample *first = first_with_threads(link->process);
	const struct thread *before = sample_thread(first, link->thread->tid);

	return percent_of_time(before ? before->cpu_us : 0, link->thread->cpu_us,
			       link->sample->time_ns - first->time_ns);
}

bool chain_link_has_slept_throughout(const struct chain_link *link)
{
	const struct sample *first = first_with_threads(link->process);
	const struct thread *before = sample_thread(first, link->thread->tid);

	return before && link->thread->state != THREAD_RUNNING &&
	       before->switches == link->thread->switches && before->cpu_us == link->thread->cpu_us;
}

int64_t chain_link_asleep_ns(const struct chain_link *link)
{
	int64_t last_run_ns = link->thread->last_run_ns;

	return last_run_ns > 0 && last_run_ns < link->sample->time_ns &&
			       chain_link_has_slept_throughout(link)
		       ? link->sample->time_ns - last_run_ns
		       : 0;
}

static struct work_sign find_work_of(const struct process *process, unsigned int cpu_percent_min)
{
	const struct sample *first = first_with_threads(process);
	const struct sample *last = process_sample_at(process, UINT32_MAX);

	if (!first || !last || first == last)
		return (struct work_sign){ 0 };

	/* read() and write() count on a socket too, so sockets come first. */
	const uint64_t counts[][2] = {
		[WORK_SENT] = { first->sent_bytes, last->sent_bytes },
		[WORK_RECEIVED] = { first->received_bytes, last->received_bytes },
		[WORK_WRITTEN] = { first->written_bytes, last->written_bytes },
		[WORK_READ] = { first->read_bytes, last->read_bytes },
	};
	struct work_sign sign = { .process = process, .span_ns = last->time_ns - first->time_ns };
	double bytes_min = WORKING_BYTES_PER_S * MAX((double)sign.span_ns / NS_PER_S, 1);
	unsigned int cpu_percent = percent_of_time(first->cpu_us, last->cpu_us, sign.span_ns);

	for (enum work_kind kind = WORK_SENT; kind <= WORK_READ; kind++) {
		uint64_t bytes = counts[kind][1] - MIN(counts[kind][0], counts[kind][1]);

		if (bytes >= bytes_min && bytes / 2 > sign.amount) {
			sign.kind = kind;
			sign.amount = bytes;
		}
	}
	if (cpu_percent >= cpu_percent_min && (!sign.kind || cpu_percent >= BUSY_CPU_PERCENT)) {
		sign.kind = WORK_CPU;
		sign.amount = cpu_percent;
	}
	if (!sign.kind && first->reaped_faults != last->reaped_faults)
		sign.kind = WORK_CHILDREN;
	return sign;
}

bool chain_link_waits_alone(const struct chain_link *link)
{
	enum wait_kind kind = link->thread->activity->wait.kind;

	return (kind == WAIT_FILE || kind == WAIT_PAGE_FAULT || kind == WAIT_SOCKET) &&
	       !text_equal(link->thread->activity->wait.verb, "writing") &&
	       chain_link_has_slept_throughout(link);
}

/*
 * A wait for storage, or a send, wakes only as data moves. A receive may also time out, but not so
 * often.
 */
static uint64_t count_wakings(const struct chain_link *link, int64_t span_ns)
{
	const struct thread_wait *wait = &link->thread->activity->wait;
	const struct thread *before =
		sample_thread(first_with_threads(link->process), link->thread->tid);
	bool is_storage = wait->kind == WAIT_FILE || wait->kind == WAIT_PAGE_FAULT ||
			  link->thread->state == THREAD_BLOCKED;
	bool is_socket = wait->kind == WAIT_SOCKET && !wait->awaits_requests &&
			 !link->sample->sent_bytes && !link->sample->received_bytes;
	uint64_t count = before ? link->thread->switches - before->switches : 0;
	int64_t least =
		is_storage || text_equal(wait->verb, "writing") ? 1 : span_ns / WORKING_WAKING_NS;

	return (is_storage || is_socket) && count > (uint64_t)least ? count : 0;
}

struct work_sign chain_link_find_work(const struct chain_link *link, bool may_spin)
{
	enum wait_kind kind = link->thread->activity->wait.kind;
	bool may_wait_for_threads = !may_spin && (kind == WAIT_FUTEX || kind == WAIT_POLL);
	unsigned int cpu_percent = may_spin ? 0 : chain_link_cpu_percent(link);
	struct work_sign sign = find_work_of(
		link->process, may_wait_for_threads ? WORKING_PROCESS_CPU_PERCENT : UINT_MAX);

	if (chain_link_waits_alone(link) ||
	    (sign.kind == WORK_CHILDREN && chain_link_is_in_bare_lock(link)))
		return (struct work_sign){ 0 };
	if (cpu_percent >= (sign.kind ? BUSY_CPU_PERCENT : WORKING_CPU_PERCENT) ||
	    (!sign.span_ns && !may_spin && link->thread->state == THREAD_RUNNING))
		return (struct work_sign){ link->process, cpu_percent, sign.span_ns, WORK_CPU };
	if (!sign.kind && !may_spin && (sign.amount = count_wakings(link, sign.span_ns)))
		sign.kind = WORK_WAKINGS;
	return sign;
}

/* A framework's own helpers poll and report all the time. */
static bool runs_users_code(const struct rank_table *table, const struct process *process)
{
	const struct sample *sample = process_sample_at(process, UINT32_MAX);

	for (uint32_t i = 0; sample && i < sample->thread_count; i++)
		if (rank_table_stack_info(table, &sample->threads[i])->user_count)
			return true;
	return false;
}

struct work_sign helpers_find_work(const struct rank_table *table)
{
	struct work_sign sign = { 0 };

	for (uint32_t i = 0; i < table->helper_count && i < HELPERS_ASKED_MAX && !sign.kind; i++)
		if (runs_users_code(table, table->helpers[i]))
			sign = find_work_of(table->helpers[i], WORKING_PROCESS_CPU_PERCENT);
	return sign;
}

struct work_sign chain_find_work(const struct rank_table *table, uint32_t rank,
				 const struct thread_chain *chain, bool may_spin)
{
	if (!chain->count)
		return (struct work_sign){ 0 };

	unsigned int marks = chain_last(chain)->info->marks;

	may_spin |= marks & (MARK_MESSAGE_WAIT | MARK_REQUEST_WAIT);

	struct work_sign sign = chain_link_find_work(chain_last(chain), may_spin);

	if (!sign.kind && !may_spin && marks & MARK_TASK_WAIT)
		sign = helpers_find_work(table);
	if (may_spin || chain_link_waits_alone(chain_last(chain)))
		return sign;
	for (const struct process *child = rank_table_next_child(table, rank, NULL);
	     child && !sign.kind; child = rank_table_next_child(table, rank, child))
		sign = find_work_of(child, WORKING_CPU_PERCENT);
	return sign;
}
