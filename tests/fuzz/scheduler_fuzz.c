// SPDX-License-Identifier: MIT
/* What squeue and kubectl answer. Nothing in it may reach a command as other than plain text. */
#include "coordinator/via/engine.h"
#include "coordinator/via/via.h"
#include "tests/fuzz/fuzz.h"

static const char *content;

/* The linker sends engine_ask() here. */
int answer(struct plan *plan, struct command_line *line, char **ret) __asm__("__wrap_engine_ask");

int answer(struct plan *plan _unused_, struct command_line *line _unused_, char **ret)
{
	*ret = strdup(content);
	return *ret ? 0 : -ENOMEM;
}

static void plan_for(const char *via, const char *job)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	struct via_options options = { .via = via, .job = job, .remote_path = "hangdx" };
	struct error err = { 0 };
	struct agent_launch *launches;
	uint32_t count;

	if (via_plan(&options, &arena, &err, &launches, &count))
		return;
	for_each_item(launch, launches, count) {
		for_each_item(host, launch->hosts, launch->host_count)
			fuzz_claim_word(*host);
		for (char *const *argument = launch->argv; *argument; argument++)
			fuzz_claim_plain(*argument);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(freep) char *text = fuzz_text(bytes, size);

	content = text;
	plan_for("slurm", size % 2 ? "81234.0" : NULL);
	plan_for("kubectl", "llm");
	return 0;
}
