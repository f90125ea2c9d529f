// SPDX-License-Identifier: MIT
/*
 * The first collective that two ranks issued from different places.
 *
 * A history is written oldest first, with a letter for each site. Capitals are barriers, small
 * letters are reductions, and digits are reductions of that size with no stack.
 */
#include "coordinator/analysis/operations/divergence.h"

#include <ctype.h>
#include <sys/param.h>

#include "tests/unit/unit.h"

#define PROGRAMS 3000
#define PROGRAM_CALLS_MAX 256
#define DAMAGED '?'

static struct arena arena;
static unsigned int seed;

static int set_up(void **state _unused_)
{
	arena = ARENA_INIT(256 << 20);
	seed = 1;
	return 0;
}

static int clean_up(void **state _unused_)
{
	arena_deinit(&arena);
	return 0;
}

/* @forgotten collectives came before @calls. */
static struct comm_group *view(const char *calls, uint64_t forgotten)
{
	struct comm_group *group = arena_new(&arena, struct comm_group, 1);
	struct call_history *history = arena_new(&arena, struct call_history, 1);
	char letters[HISTORY_SITES_MAX] = "";

	require(group && history);
	for (size_t i = strlen(calls); i-- > 0;) {
		unsigned char letter = calls[i];
		size_t site = strchrnul(letters, letter) - letters;

		if (!letters[site] && letter != DAMAGED) {
			letters[site] = (char)letter;
			arena_push(
				&arena, history->sites, history->site_count,
				(struct issuing_site){ isupper(letter) ? "barrier" : "all_reduce",
						       arena_printf(&arena, "%c", letter),
						       isdigit(letter) ? 0 : letter, 0 });
		}
		arena_push(&arena, history->calls, history->call_count,
			   letter == DAMAGED ? UINT8_MAX : site);
	}
	*group =
		(struct comm_group){ .last_issued = forgotten + strlen(calls), .history = history };
	return group;
}

static struct divergence find(const char *own, const char *other)
{
	return divergence_find(view(own, 0), view(other, 0), UINT64_MAX);
}

/* @sequence is 0 for none. Which rank is the rank's own makes no difference. */
static void expect(const char *own, const char *other, uint64_t sequence)
{
	struct divergence found = find(own, other);

	if (found.sequence != sequence || find(other, own).sequence != sequence)
		fail_msg("%s and %s part at %d, not at %d", own, other, (int)sequence,
			 (int)found.sequence);
	assert_int_equal(found.own ? *found.own->input : 0, sequence ? own[sequence - 1] : 0);
	assert_int_equal(found.other ? *found.other->input : 0, sequence ? other[sequence - 1] : 0);
}

TEST(test_ranks_in_step_have_none)
{
	expect("abcabcabc", "abcabcabc", 0);
	expect("aaaa", "aaaa", 0);
}

TEST(test_the_latest_collective_may_be_the_first_to_differ)
{
	expect("abcabcX", "abcabca", 7);
	expect("X", "a", 1);
}

TEST(test_an_extra_collective_is_found_long_after)
{
	struct divergence found = find("abcxabcabcab", "abcabcabcabc");

	assert_true(found.is_only_own && !found.is_only_other && !found.may_be_older);
	expect("abcxabcabcab", "abcabcabcabc", 4);
	expect("aaxaaaaaaa", "aaaaaaaaaB", 3);
}

TEST(test_a_skipped_collective_is_found_long_after)
{
	expect("abcacabcabca", "abcabcabcabc", 5);
}

TEST(test_skipped_buckets_are_found_though_many_calls_still_agree)
{
	expect("abbbbaabbbbabbbbabb", "abbbbabbbbabbbbabbb", 7);
}

TEST(test_the_first_of_several_extra_collectives_is_found)
{
	expect("abcxabcxabcabca", "abcabcabcabcabc", 4);
}

TEST(test_sites_without_stacks_are_told_apart_by_their_sizes)
{
	expect("a123a123a1", "a123a123a1", 0);
	expect("a123aa123a123a", "a123a123a123a1", 6);
}

TEST(test_a_line_of_its_own_at_each_step_is_harmless)
{
	expect("abXabXabX", "abYabYabY", 0);
	expect("abXabXbXabXa", "abYabYabYabY", 7);
}

TEST(test_a_line_of_its_own_once_is_harmless)
{
	expect("abCabXabCabCab", "abCabCabCabCab", 0);
	expect("aaxaaaa", "aaaaaaa", 0);
	expect("abCabXabCabCaz", "abCabCabCabCab", 14);
	expect("abCbCabCabXabCa", "abCabCabCabCabC", 4);
}

TEST(test_a_difference_that_has_healed_is_passed_over)
{
	expect("abcacbabcabcabcabc", "abcabcabcabcabcabc", 0);
}

TEST(test_histories_are_compared_by_number_not_by_age)
{
	expect("abcabcabcab", "abcabca", 0);
	assert_int_equal(
		divergence_find(view("abxcabcab", 3), view("abcabcabcabcabc", 0), 12).sequence, 6);
	assert_null(divergence_find(view("abcabX", 0), view("abcabc", 0), 5).own);
}

TEST(test_a_history_that_is_cut_short_says_so)
{
	struct divergence found = divergence_find(view("bcabca", 90), view("abcabc", 90), 96);

	assert_int_equal(found.sequence, 91);
	assert_true(found.may_be_older);
}

TEST(test_histories_that_are_missing_or_do_not_overlap_have_none)
{
	assert_null(divergence_find(NULL, view("a", 0), 1).own);
	assert_null(divergence_find(view("a", 0), &(struct comm_group){ .last_issued = 1 }, 1).own);
	assert_null(divergence_find(view("", 1), view("a", 0), 1).own);
	assert_null(divergence_find(view("ab", 0), view("XY", 50), 52).own);
	assert_null(divergence_find(view("ab", 0), view("XY", 0), 0).own);
}

TEST(test_a_damaged_index_ends_the_history)
{
	expect("Xb?abab", "abaabab", 0);
	expect("ab?", "abX", 0);
	expect("a?abX", "ababa", 5);
}

static size_t below(size_t limit)
{
	require(limit);
	return rand_r(&seed) % limit;
}

struct program {
	char own[PROGRAM_CALLS_MAX], other[PROGRAM_CALLS_MAX];
	size_t period, length;
};

/* A loop of different sites, one of which may repeat as DDP's does. One may be split by rank. */
static struct program random_program(void)
{
	struct program program = { .period = 0 };
	size_t site_count = 3 + below(5), repeated = below(site_count),
	       split = below(2 * site_count);

	for (size_t site = 0; site < site_count; site++) {
		char letter = (char)((below(2) ? 'a' : 'A') + site);

		for (size_t left = site == repeated ? 1 + below(4) : 1; left--; program.period++) {
			program.own[program.period] = (char)(letter + (site == split ? 10 : 0));
			program.other[program.period] = letter;
		}
	}
	program.length = program.period * (10 + below(10)) + below(program.period);
	for (size_t i = program.period; i < program.length; i++) {
		program.own[i] = program.own[i - program.period];
		program.other[i] = program.other[i - program.period];
	}
	return program;
}

static void add_line_of_own(struct program *program, size_t at)
{
	program->own[at] = isupper((unsigned char)program->own[at]) ? 'Y' : 'y';
}

TEST(test_random_loops_with_harmless_differences_have_none)
{
	for (int i = 0; i < PROGRAMS; i++) {
		struct program program = random_program();

		for (size_t left = below(4); left--;)
			add_line_of_own(&program, below(program.length - 1));
		expect(program.own, program.other, 0);
	}
}

/*
 * Within a step of the fault, a line of a rank's own cannot be told from a part of the fault. Nor
 * can an extra call be told from the site that is split by rank, if it has that site's name.
 */
TEST(test_random_loops_part_at_the_extra_or_skipped_collective)
{
	for (int i = 0; i < PROGRAMS; i++) {
		struct program program = random_program();
		char *own = program.own, *other = program.other;
		size_t period = program.period,
		       at = 3 * period + below(program.length - 6 * period);
		size_t first = at;

		if (below(2))
			add_line_of_own(&program, below(at - period));
		if (below(2))
			add_line_of_own(&program, at + 2 * period);
		if (below(2)) {
			memmove(own + at + 1, own + at, program.length - at - 1);
			own[at] =
				(own[at] == other[at] ? below(2) : islower(other[at])) ? 'Z' : 'z';
		} else {
			memmove(own + at, own + at + 1, program.length - at);
			while (other[first + 1] == other[at])
				first++;
		}
		expect(own, other, first + 1);
	}
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_ranks_in_step_have_none),
		CASE(test_the_latest_collective_may_be_the_first_to_differ),
		CASE(test_an_extra_collective_is_found_long_after),
		CASE(test_a_skipped_collective_is_found_long_after),
		CASE(test_skipped_buckets_are_found_though_many_calls_still_agree),
		CASE(test_the_first_of_several_extra_collectives_is_found),
		CASE(test_sites_without_stacks_are_told_apart_by_their_sizes),
		CASE(test_a_line_of_its_own_at_each_step_is_harmless),
		CASE(test_a_line_of_its_own_once_is_harmless),
		CASE(test_a_difference_that_has_healed_is_passed_over),
		CASE(test_histories_are_compared_by_number_not_by_age),
		CASE(test_a_history_that_is_cut_short_says_so),
		CASE(test_histories_that_are_missing_or_do_not_overlap_have_none),
		CASE(test_a_damaged_index_ends_the_history),
		CASE(test_random_loops_with_harmless_differences_have_none),
		CASE(test_random_loops_part_at_the_extra_or_skipped_collective),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
