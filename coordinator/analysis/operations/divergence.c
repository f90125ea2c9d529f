// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/divergence.h"

#include <sys/param.h>

#include "base/text.h"

/* What it costs an explanation to leave a difference open. One collective of shift costs 1. */
enum difference {
	DIFFERENCE_NONE = 0,
	DIFFERENCE_OF_LINE = 1, /* the same call, from a place that only one rank uses */
	DIFFERENCE_OF_CALL = 8,
};

/* One rank's collectives, by their age: 0 is the one that the comparison starts from. */
struct side {
	const struct call_history *history;
	const uint8_t *calls;
	bool is_alone[HISTORY_SITES_MAX]; /* in using that site */
};

struct comparison {
	struct side own, other;
	uint32_t count;
	uint8_t differences[HISTORY_SITES_MAX][HISTORY_SITES_MAX]; /* enum difference */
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

static enum difference compare_sites(const struct comparison *comparison, uint32_t own,
				     uint32_t other)
{
	const struct issuing_site *a = &comparison->own.history->sites[own],
				  *b = &comparison->other.history->sites[other];
	int alone_count = comparison->own.is_alone[own] + comparison->other.is_alone[other];

	if (is_same_site(a, b))
		return DIFFERENCE_NONE;
	if (!alone_count || !text_equal(a->name, b->name))
		return DIFFERENCE_OF_CALL;
	return alone_count == 2 ? DIFFERENCE_NONE : DIFFERENCE_OF_LINE;
}

static int difference_at(const struct comparison *comparison, uint32_t own_age, uint32_t other_age)
{
	return comparison
		->differences[comparison->own.calls[own_age]][comparison->other.calls[other_age]];
}

static bool agree(const struct comparison *comparison, uint32_t age)
{
	return difference_at(comparison, age, age) == DIFFERENCE_NONE;
}

/* The ranks were in step until @span collectives ago. */
struct explanation {
	uint32_t span;
	int gain; /* the cost of the differences that it explains, less its own */
};

/* Try each point since which one rank may have been @shift ahead. Ties go to the latest. */
static void try_shift(const struct comparison *comparison, uint32_t shift, bool is_own_ahead,
		      struct explanation *best)
{
	int gain = -(int)shift;
	bool is_out_of_step = false;

	for (uint32_t age = 0; age < shift; age++)
		gain += difference_at(comparison, age, age);
	for (uint32_t age = 0, older = shift; older < comparison->count; age++, older++) {
		int in_step = difference_at(comparison, age, age);
		int shifted = is_own_ahead ? difference_at(comparison, older, age)
					   : difference_at(comparison, age, older);

		/* A line of its own is no sign of a shift, unless the rank is still on it. */
		is_out_of_step |= !shifted && (age ? in_step == DIFFERENCE_OF_CALL : in_step != 0);
		gain += difference_at(comparison, older, older) - shifted;
		if (is_out_of_step && gain > best->gain)
			*best = (struct explanation){ older + 1, gain };
	}
}

/* Return: the age of the first collective that differed, plus one; or 0. */
static uint32_t measure_span(const struct comparison *comparison)
{
	/* The latest differences need no shift to explain them, but one that does as well wins. */
	struct explanation best = { .gain = -1 };

	for (; best.span < comparison->count && !agree(comparison, best.span); best.span++)
		best.gain += difference_at(comparison, best.span, best.span);
	for (uint32_t shift = 1; shift <= DIVERGENCE_SHIFT_MAX && shift < comparison->count;
	     shift++) {
		try_shift(comparison, shift, false, &best);
		try_shift(comparison, shift, true, &best);
	}
	while (best.span && best.span < comparison->count && !agree(comparison, best.span))
		best.span++;
	while (best.span && agree(comparison, best.span - 1))
		best.span--;
	return best.span;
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
	for (uint32_t i = 0; i < own->history->site_count; i++)
		for (uint32_t j = 0; j < other->history->site_count; j++)
			comparison.differences[i][j] = compare_sites(&comparison, i, j);

	uint32_t span = measure_span(&comparison);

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
