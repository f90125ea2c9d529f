// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/divergence.h"

#include <sys/param.h>

#include "base/text.h"

/* One rank's collectives, by their age: 0 is the one that the comparison starts from. */
struct side {
	const struct call_history *history;
	const uint8_t *calls;
	bool is_alone[HISTORY_SITES_MAX]; /* in using that site */
};

struct comparison {
	struct side own, other;
	uint32_t count;
	bool matches[HISTORY_SITES_MAX][HISTORY_SITES_MAX];
};

static bool is_same_site(const struct issuing_site *a, const struct issuing_site *b)
{
	return a->stack_id == b->stack_id &&
	       (a->stack_id || (text_equal(a->name, b->name) && text_equal(a->input, b->input)));
}

/* Return: how many collectives from @sequence back are known. */
static uint32_t side_init(struct side *side, const struct comm_group *view, uint64_t sequence,
			  const struct call_history *others)
{
	const struct call_history *history = view->history;
	uint32_t skipped = MIN(view->last_issued - sequence, history->call_count), count = 0;

	side->history = history;
	side->calls = history->calls + skipped;
	for (uint32_t i = 0; i < history->site_count; i++) {
		side->is_alone[i] = true;
		for_each_item(site, others->sites, others->site_count)
			side->is_alone[i] &= !is_same_site(&history->sites[i], site);
	}
	while (skipped + count < history->call_count && side->calls[count] < history->site_count)
		count++;
	return count;
}

static void match_sites(struct comparison *comparison)
{
	const struct side *own = &comparison->own, *other = &comparison->other;

	for (uint32_t i = 0; i < own->history->site_count; i++) {
		for (uint32_t j = 0; j < other->history->site_count; j++) {
			const struct issuing_site *a = &own->history->sites[i],
						  *b = &other->history->sites[j];

			comparison->matches[i][j] =
				is_same_site(a, b) || (own->is_alone[i] && other->is_alone[j] &&
						       text_equal(a->name, b->name));
		}
	}
}

static bool agree(const struct comparison *comparison, uint32_t own_age, uint32_t other_age)
{
	return comparison
		->matches[comparison->own.calls[own_age]][comparison->other.calls[other_age]];
}

/*
 * Find the shift that fits the longest run of the latest collectives, with the ranks in step just
 * before it. Return: how many collectives that run and the shift span; or 0.
 */
static uint32_t measure_shifted(const struct comparison *comparison)
{
	uint32_t count = comparison->count, best_run = 0, best_span = 0;

	for (uint32_t shift = 1; shift <= DIVERGENCE_SHIFT_MAX && shift < count; shift++) {
		for (uint32_t is_behind = 0; is_behind <= 1; is_behind++) {
			uint32_t run = 0;

			while (run + shift < count &&
			       agree(comparison, run + !is_behind * shift, run + is_behind * shift))
				run++;
			if (run > best_run &&
			    (run + shift == count || agree(comparison, run + shift, run + shift))) {
				best_run = run;
				best_span = run + shift;
			}
		}
	}
	return best_span;
}

struct divergence divergence_find(const struct comm_group *own, const struct comm_group *other,
				  uint64_t sequence)
{
	struct comparison comparison;

	if (!own || !other || !own->history || !other->history || !own->history->call_count ||
	    !other->history->call_count)
		return (struct divergence){ 0 };
	sequence = MIN(sequence, MIN(own->last_issued, other->last_issued));

	uint32_t own_count = side_init(&comparison.own, own, sequence, other->history);
	uint32_t other_count = side_init(&comparison.other, other, sequence, own->history);

	comparison.count = MIN(sequence, MIN(own_count, other_count));
	match_sites(&comparison);

	uint32_t span = measure_shifted(&comparison);

	while (span < comparison.count && !agree(&comparison, span, span))
		span++;
	while (span && agree(&comparison, span - 1, span - 1))
		span--;
	if (!span)
		return (struct divergence){ 0 };

	uint8_t own_site = comparison.own.calls[span - 1],
		other_site = comparison.other.calls[span - 1];

	return (struct divergence){
		.own = &own->history->sites[own_site],
		.other = &other->history->sites[other_site],
		.sequence = sequence + 1 - span,
		.is_only_own = comparison.own.is_alone[own_site],
		.is_only_other = comparison.other.is_alone[other_site],
		.may_be_older = comparison.count < sequence &&
				comparison.count - span < own->history->site_count,
	};
}

enum model_pass issuing_pass(const struct rank_table *table, uint32_t rank, uint64_t stack_id,
			     uint32_t tid)
{
	const struct sample *sample = table->ranks[rank].last;
	const struct thread *thread = sample && tid ? sample_thread(sample, tid) : NULL;

	if (thread && library_name_is(NAME_BACKWARD_THREAD, thread->activity->name))
		return PASS_BACKWARD;
	return stack_info_pass(stack_infos_get(table->infos, stack_id));
}
