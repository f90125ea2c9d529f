// SPDX-License-Identifier: MIT
/* Text from the host: nvidia-smi, the kernel log, a process's maps, a USDT probe's arguments. */
#include "node/gpu/probes/usdt.h"
#include "node/gpu/smi.h"
#include "node/gpu/xids.h"
#include "tests/fuzz/fuzz.h"

static void read_gpus(char *text, struct arena *arena)
{
	static const struct past_ranks past;
	static struct xids xids;
	const struct smi smi = { .answers = { text, text } };
	struct gpu_state state = { 0 };

	xids.count = 0;
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		xids_add_record(&xids, line);
	}
	smi_add_by_index(&smi, 0, arena, &state);
	smi_add_by_process(&smi, 412, arena, &state);
	for_each_item(device, state.devices, state.device_count) {
		smi_describe(&smi, arena, device);
		xids_describe(&xids, 0, &(struct sample){ 0 }, arena, device);
	}
	xids_describe_host(&xids, &past, &(struct evidence_search){ NULL, "", ANY_USER }, arena,
			   &(struct host_gpus){ 0 });
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	_cleanup_(mappings_deinit) struct mappings mappings = { 0 };
	struct usdt_argument arguments[USDT_ARGUMENTS_MAX];
	char *text = fuzz_text(bytes, size);

	read_gpus(text, &arena);
	usdt_parse(text, arguments);
	if (!mappings_parse(&mappings, text)) {
		mappings_find(&mappings, FUZZ_MEMORY_START);
		mappings_find_code(&mappings, "lib");
	}
	return 0;
}
