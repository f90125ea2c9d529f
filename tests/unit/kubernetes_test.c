// SPDX-License-Identifier: MIT
#include "protocol/kubernetes.h"

#include "base/clock.h"
#include "coordinator/watch/kubernetes_calls.h"
#include "node/discover/cri.h"
#include "tests/unit/unit.h"

static struct arena arena = ARENA_INIT(1 << 20);

TEST(test_a_list_of_namespaces_allows_whole_names_only)
{
	static const char *const bad[] = { "", ",", "a,", "a,,b", "a b", "A", "a/b" };

	assert_true(namespaces_allow("team-a,team-b", "team-b"));
	assert_true(namespaces_allow("", NULL));
	assert_false(namespaces_allow("team-a,team-b", "team"));
	assert_false(namespaces_allow("team-a,team-b", "team-a,team-b"));
	assert_false(namespaces_allow("team-a", ""));
	assert_true(namespaces_are_valid("team-a,b2"));
	for_each_item(list, bad, ARRAY_SIZE(bad))
		assert_false(namespaces_are_valid(*list));
}

TEST(test_the_outermost_object_owns_a_pod)
{
	struct pod_label items[] = { { "job-name", "llm-node-0" },
				     { "jobset.sigs.k8s.io/jobset-name", "llm" } };
	struct pod_owner owner = pod_owner_of(&(struct pod_labels){ items, 2 }, cri_label);

	assert_string_equal(owner.kind, "JobSet");
	assert_string_equal(owner.name, "llm");
	assert_string_equal(pod_owner_of(&(struct pod_labels){ items, 1 }, cri_label).kind, "Job");
	assert_null(pod_owner_of(&(struct pod_labels){ items, 0 }, cri_label).name);
}

static struct culprit_pod pod;

static struct history_entry hang(const char *cause)
{
	pod = (struct culprit_pod){ "llm-1-x7k2p", "0a1b", "trainer" };
	return (struct history_entry){ .job = { .id = "llm", .name = "a", .pod_namespace = "team" },
				       .state = INCIDENT_OPEN,
				       .timeout_ns = clock_wall_ns(),
				       .cause = cause,
				       .confidence = "high",
				       .summary = "rank 1",
				       .hosts = "gpu017",
				       .pods = &pod,
				       .pod_count = 1 };
}

static const char *methods(const struct history_entry *incident)
{
	struct kubernetes_calls calls;
	const char *text = "";

	kubernetes_calls_for(&(struct kubernetes_settings){ true, true, true }, incident, NULL,
			     &arena, &calls);
	for_each_item(call, &calls.items[0], calls.count)
		text = arena_printf(&arena, "%s%s ", text, call->request.method);
	return text;
}

TEST(test_only_a_sure_hang_that_still_lasts_is_acted_on)
{
	struct history_entry incident = hang("gpu_fault");

	assert_string_equal(methods(&incident), "POST PATCH DELETE ");
	incident.hosts = "gpu017,gpu018";
	assert_string_equal(methods(&incident), "POST DELETE ");
	incident = hang("blocked_io");
	assert_string_equal(methods(&incident), "POST DELETE ");
	incident.closed_ns = 1;
	assert_string_equal(methods(&incident), "POST ");
	incident = hang("gpu_fault");
	incident.confidence = "medium";
	assert_string_equal(methods(&incident), "POST ");
	incident.state = INCIDENT_ENDED;
	assert_string_equal(methods(&incident), "");
}

TEST(test_a_hang_from_long_ago_is_told_of_but_not_acted_on)
{
	struct history_entry incident = hang("gpu_fault");

	incident.timeout_ns -= 3600 * NS_PER_S;
	assert_string_equal(methods(&incident), "POST ");
}

TEST(test_a_pod_that_only_its_job_has_named_is_left_alone)
{
	struct history_entry incident = hang("blocked_io");

	pod.uid = "";
	assert_string_equal(methods(&incident), "");
	pod = (struct culprit_pod){ "../../nodes/a", "0a1b", "" };
	assert_string_equal(methods(&incident), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_list_of_namespaces_allows_whole_names_only),
		cmocka_unit_test(test_the_outermost_object_owns_a_pod),
		cmocka_unit_test(test_only_a_sure_hang_that_still_lasts_is_acted_on),
		cmocka_unit_test(test_a_hang_from_long_ago_is_told_of_but_not_acted_on),
		cmocka_unit_test(test_a_pod_that_only_its_job_has_named_is_left_alone),
	};
	int result = cmocka_run_group_tests(tests, NULL, NULL);

	arena_deinit(&arena);
	return result;
}
