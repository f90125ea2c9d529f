// SPDX-License-Identifier: MIT
#include "base/clock.h"
#include "base/text.h"
#include "node/gpu/devices.h"
#include "node/gpu/nccl/ras_report.h"
#include "node/gpu/ports.h"
#include "node/gpu/probes/call_stats.h"
#include "node/gpu/probes/usdt.h"
#include "node/gpu/smi.h"
#include "node/gpu/xids.h"
#include "tests/unit/unit.h"

static struct arena arena;
static struct target *self;
static struct call_stats *stats;

static int set_up(void **state _unused_)
{
	arena = ARENA_INIT(1 << 20);
	return target_create(getpid(), 0, NULL, &self)
		       ?: call_stats_create(self, &(struct gpu_request){ .with_spans = true },
					    &stats);
}

static int clean_up(void **state _unused_)
{
	call_stats_destroy(take_ptr(stats));
	target_destroy(take_ptr(self));
	arena_deinit(&arena);
	return 0;
}

TEST(test_every_spelling_of_an_address_gives_one_slot)
{
	uint64_t slot = devices_parse_slot("0001:3b:00");

	assert_int_equal(slot, 0x13b00);
	assert_int_equal(devices_parse_slot("00000001:3B:00.0"), slot);
	assert_int_equal(devices_parse_slot("3b:00"), DEVICE_SLOT_NONE);
	assert_int_equal(devices_parse_slot("0:-1:0"), DEVICE_SLOT_NONE);
	assert_int_equal(devices_parse_slot("Driver: x: y"), DEVICE_SLOT_NONE);
}

static struct gpu_device described_by(char *answer)
{
	struct gpu_device device = { .address = "0000:0b:00" };

	smi_describe(&(struct smi){ .answers[SMI_DEVICES] = answer }, &arena, &device);
	return device;
}

TEST(test_the_drivers_words_are_understood)
{
	struct gpu_device device = described_by("00000000:0A:00.0, 0, GPU-a, 100, 0, First\n"
						"00000000:0B:00.0, 1, GPU-b, [N/A], 2, Tesla, T4");

	assert_string_equal(device.name, "Tesla, T4");
	assert_false(device.has_busy_percent);
	assert_int_equal(device.uncorrected_errors, 2);
	assert_null(device.trouble);
	device = described_by("00000000:0B:00.0, 1, GPU-b, [GPU requires reset], [N/A], A100\n");
	assert_string_equal(device.trouble, "GPU requires reset");
	device = described_by(
		"Unable to determine the device handle for GPU0000:0B:00.0: Unknown Error");
	assert_string_equal(device.trouble, "Unknown Error");
	device = described_by(
		"Unable to determine the device handle for GPU 0000:1B:00.0: GPU is lost");
	assert_null(device.trouble);
	assert_null(described_by("Failed to initialize NVML: Unknown Error\n\n,,,,,,,,").trouble);
}

TEST(test_xids_are_read_in_each_form_and_a_flood_hides_none)
{
	static struct xids xids;
	struct sample sample = { .threads = &(struct thread){ .tid = 412 }, .thread_count = 1 };
	struct gpu_device device = { .address = "0000:3b:00" };

	xids_add_record(&xids, "4,1,1000,-;NVRM: Xid (PCI:0000:3b:00): 48, before the process");
	xids_add_record(&xids, "4,2,5000,-;NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', "
			       "name=<unknown>, GPU has fallen off the bus.");
	xids_add_record(&xids, "12,3,5000,-;NVRM: Xid (PCI:0000:3b:00): 95, written by a program");
	xids_add_record(&xids, "4,4,5000,-;NVRM: Xid (PCI:0000:3c:00): 95, another GPU");
	xids_add_record(&xids, "4,5,99999999999999999999,-;NVRM: Xid (PCI:0000:3b:00): 95");
	xids_add_record(&xids, "4,6,5000,-;NVRM: Xid (PCI:");
	for (int i = 0; i < 2 * XIDS_KEPT; i++)
		xids_add_record(&xids,
				"4,7,6000,-;NVRM: Xid (PCI:0000:3b:00 GPU-I:01 GPU-CI:00): 13, "
				"pid=412, name=python, Graphics Exception");
	xids_describe(&xids, 2 * NS_PER_MS, &sample, &arena, &device);

	require(device.xid_count == 2);
	assert_int_equal(device.xids[0].code, 79);
	assert_string_equal(device.xids[0].text, "GPU has fallen off the bus.");
	assert_false(device.xids[0].names_process);
	assert_true(device.xids[1].names_process);
}

static bool is_first_host(const char *host)
{
	return text_equal(host, "10.0.0.1");
}

static struct host_gpus describe_host(const struct xids *xids, const struct past_ranks *past,
				      struct evidence_search search)
{
	struct host_gpus gpus = { 0 };

	xids_describe_host(xids, past, &search, &arena, &gpus);
	return gpus;
}

TEST(test_a_fatal_error_of_nvlink_outlasts_harmless_ones_and_copies_for_each_process)
{
	static struct xids xids;
	struct gpu_device device = { .address = "0000:3b:00" };

	xids_add_record(&xids,
			"4,1,9,-;NVRM: Xid (PCI:0000:3b:00): 145, RLW_RXPIPE Fatal   XC0 i0");
	xids_add_record(&xids, "4,2,9,-;NVRM: Xid (PCI:0000:3b:00): 145, RLW_RXPIPE Nonfatal XC0");
	for (int pid = 1; pid < 10; pid++)
		xids_add_record(&xids, arena_printf(&arena,
						    "4,3,9,-;NVRM: Xid (PCI:0000:3b:00): 45, "
						    "pid=%d, name=python, Ch 1",
						    pid));
	xids_describe(&xids, 0, &(struct sample){ 0 }, &arena, &device);
	assert_int_equal(device.xid_count, 3);
	assert_contains(device.xids->text, " Fatal ");
}

TEST(test_an_agent_remembers_the_gpu_of_a_rank_and_tells_no_other_user)
{
	static struct xids xids;
	static struct past_ranks past;
	struct process rank = {
		.pid = INT32_MAX, .start_ticks = 100, .rank = 5, .role = PROCESS_RANK
	};
	struct selection selection = { .job = { .id = "7", .name = "llm", .uid = 1000 },
				       .processes = &rank,
				       .process_count = 1 };
	struct gpu_state gpu = { .devices = &(struct gpu_device){ .address = "0000:3b:00" },
				 .device_count = 1 };

	past_ranks_note(&past, &selection);
	past_ranks_note_gpus(&past, rank.pid, rank.start_ticks, &gpu);
	xids_add_record(&xids, "4,1,9,-;NVRM: Xid (PCI:0000:3c:00): 79, before the job");
	xids_add_record(&xids, "4,2,9000000,-;NVRM: Xid (PCI:0000:3b:00): 31, pid=2147483647, x");

	struct host_gpus gpus =
		describe_host(&xids, &past, (struct evidence_search){ NULL, "llm", 1000 });

	require(gpus.device_count == 1 && gpus.devices->rank_count == 1);
	assert_int_equal(gpus.devices->ranks[0], 5);
	assert_int_equal(gpus.devices->xids->rank_tag, 6);
	assert_false(gpus.devices->xids->names_living);
	gpus = describe_host(&xids, &past, (struct evidence_search){ NULL, "llm", 1001 });
	assert_int_equal(gpus.device_count, 0);

	rank.pid--; /* the job has been started again */
	past_ranks_note(&past, &selection);
	gpus = describe_host(&xids, &past, (struct evidence_search){ &selection, "llm", 1000 });
	require(gpus.device_count == 1);
	assert_int_equal(gpus.devices->rank_count + gpus.devices->xids->rank_tag, 0);
}

TEST(test_a_port_remembers_between_which_readings_its_errors_rose)
{
	static struct ports ports;
	struct network_port port = { .name = "mlx5_0:1", .errors = 7 };

	ports_note_reading(&ports, &port, 100);
	assert_int_equal(port.rose_by_ns, 0);
	port.errors++;
	ports_note_reading(&ports, &port, 200);
	ports_deinit(&ports);
	ports_note_reading(&ports, &port, 300);
	assert_int_equal(port.rose_after_ns, 100);
	assert_int_equal(port.rose_by_ns, 200);
}

TEST(test_a_report_of_ras_that_lacks_a_comma_is_read_and_a_cut_one_is_not)
{
	static const char whole[] =
		"SERVER PROTOCOL 2\nOK\nOK\n{\"communicators\": [{\"hash\": "
		"\"0xff00000000000001\", "
		"\"size\": 3, \"ranks\": [{\"rank\": 0, \"host\": \"10.0.0.2\", \"pid\": 7}, "
		"{\"rank\": 1, \"host\": \"10.0.0.1\", \"pid\": 7, \"nvml_dev\": 5,\n"
		"\"status\": {\"async_error\": 7}, \"collective_counts\": {\"Broadcast\": 1, "
		"\"Reduce\": 0, \"AllGather\": 0, \"ReduceScatter\": 0, \"AllReduce\": 40}}],\n"
		"\"missing_ranks\": [{\"rank\": 2, \"nvml_dev\": 2\n   \"status\": {}}]}]}";
	struct ras_report report;
	char text[sizeof(whole)];

	for (int length = 0; length < (int)sizeof(whole); length++) {
		snprintf(text, sizeof(text), "%.*s", length, whole);
		assert_int_equal(ras_report_parse(text, is_first_host, &arena, &report),
				 whole[length] ? -EBADMSG : 0);
	}
	require(report.entry_count == 1);
	assert_true(report.entries->communicator.hash == 0xff00000000000001);
	assert_int_equal(communicator_total(&report.entries->communicator), 41);
	assert_int_equal(report.entries->communicator.error, 0);
	assert_int_equal(report.entries->device, 5);
}

TEST(test_usdt_arguments_are_found_or_known_to_be_unknown)
{
	struct usdt_argument found[USDT_ARGUMENTS_MAX];

#ifdef CPU_X86
	usdt_parse("4@%r9d -4@$-307 8@-48(%rsp) 4@count(%rip) 8@(%rax,%rbx,8) 16@%rax 8@", found);
	assert_int_equal(found[0].slot, SAVED_REGISTER_SLOT(9));
#else
	usdt_parse("4@x9 -4@-307 8@[sp, -48] 4@[x0, :lo12:count] 8@[x0, x1] 16@x0 8@[", found);
	assert_int_equal(found[0].slot, 9);
#endif
	assert_true(found[0].place == USDT_REGISTER && found[0].size == 4);
	assert_true(found[1].place == USDT_CONSTANT && found[1].value == -307);
	assert_true(found[2].place == USDT_MEMORY && found[2].value == -48);
	assert_int_equal(found[2].slot, SAVED_REGISTER_SLOT(REG_SP));
	for (int i = 3; i < USDT_ARGUMENTS_MAX; i++)
		assert_int_equal(found[i].place, USDT_UNKNOWN);
}

TEST(test_a_bucket_is_right_to_within_a_sixteenth)
{
	for (uint64_t ns = 0; ns < 3600 * (uint64_t)NS_PER_S; ns += 1 + ns / 37)
		assert_in_range(gpu_bucket_ns(gpu_bucket_of(ns)), ns - ns / 16, ns + ns / 16);
	assert_int_equal(gpu_bucket_of(UINT64_MAX), GPU_BUCKETS - 1);
}

static void add_kernel(uint32_t correlation, uint32_t blocks)
{
	call_stats_add_kernel(stats, &(struct kernel_timing){ .start_ns = 1000,
							      .end_ns = 1500,
							      .name = (uintptr_t) "gemm",
							      .geometry.grid = { blocks },
							      .correlation = correlation });
}

TEST(test_a_kernel_gets_no_stack_but_that_of_its_own_launch)
{
	struct gpu_trace trace;

	call_stats_add_launch(stats, 5, 0xa);
	add_kernel(5, 1);
	add_kernel(5, 1);
	call_stats_add_launch(stats, 5 + CALL_STATS_LAUNCHES, 0xb);
	add_kernel(5, 1);
	call_stats_report(stats, &trace);

	require(trace.tally_count == 2);
	assert_string_equal(trace.tallies[0].name, "gemm");
	assert_true(trace.tallies[0].stack_id == 0xa && trace.tallies[0].total_ns == 1000);
	assert_true(trace.tallies[1].stack_id == 0 && trace.tallies[1].count == 1);
}

TEST(test_full_tables_keep_the_totals_and_count_what_they_drop)
{
	const uint32_t count = GPU_SPANS_MAX + 100;
	struct gpu_trace trace;
	uint64_t total_ns = 0;

	for (uint32_t i = 1; i <= count; i++)
		add_kernel(i, i);
	call_stats_report(stats, &trace);
	for_each_item(tally, trace.tallies, trace.tally_count)
		total_ns += tally->total_ns;
	assert_in_range(trace.tally_count, 1, GPU_TALLIES_MAX);
	assert_int_equal(total_ns, 500 * (uint64_t)count);
	assert_int_equal(trace.dropped_spans, 100);
}

TEST(test_collectives_are_numbered_as_nccl_counts_them)
{
	/* A group that was under way, a group of two, a call that NCCL does not count, and one
	 * more. */
	const uint64_t launched[] = { 7, 10, 10, 12, 12, 13 }, numbers[] = { 0, 11, 12, 0, 0, 14 };
	struct gpu_trace trace;

	for (size_t i = 0; i < ARRAY_SIZE(launched); i++)
		call_stats_add_call(stats,
				    &(struct call_event){ .start_ns = i + 1,
							  .words[2] = 64,
							  .communicator = { 1, launched[i] } },
				    0);
	call_stats_report(stats, &trace);
	require(trace.call_count == ARRAY_SIZE(numbers));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		assert_int_equal(trace.calls[i].sequence, numbers[i]);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_every_spelling_of_an_address_gives_one_slot),
		CASE(test_the_drivers_words_are_understood),
		CASE(test_xids_are_read_in_each_form_and_a_flood_hides_none),
		CASE(test_a_fatal_error_of_nvlink_outlasts_harmless_ones_and_copies_for_each_process),
		CASE(test_an_agent_remembers_the_gpu_of_a_rank_and_tells_no_other_user),
		CASE(test_a_port_remembers_between_which_readings_its_errors_rose),
		CASE(test_a_report_of_ras_that_lacks_a_comma_is_read_and_a_cut_one_is_not),
		CASE(test_usdt_arguments_are_found_or_known_to_be_unknown),
		CASE(test_a_bucket_is_right_to_within_a_sixteenth),
		CASE(test_a_kernel_gets_no_stack_but_that_of_its_own_launch),
		CASE(test_full_tables_keep_the_totals_and_count_what_they_drop),
		CASE(test_collectives_are_numbered_as_nccl_counts_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
