// SPDX-License-Identifier: MIT
/* What other servers reply: the report of NCCL's status service, a pod's labels, a summary. */
#include <jansson.h>

#include "coordinator/http/chat.h"
#include "coordinator/http/http.h"
#include "node/discover/cri.h"
#include "node/gpu/nccl/ras_report.h"
#include "protocol/kubernetes.h"
#include "tests/fuzz/fuzz.h"

static const char *content;

/* The linker sends http_post() here. */
int answer(const struct http_request *request, struct error *err,
	   struct http_reply *ret) __asm__("__wrap_http_post");

int answer(const struct http_request *request _unused_, struct error *err _unused_,
	   struct http_reply *ret)
{
	json_auto_t *json = json_pack("{ss s[{s{ss+}}]}", "model", content, "choices", "message",
				      "content", content, ".");
	char *body = json_dumps(json, 0);

	fuzz_claim(body);
	*ret = (struct http_reply){ .status = 200, .body = body, .size = strlen(body) };
	return 0;
}

static void read_summary(const char *text, struct arena *arena)
{
	static const struct chat chat = { "http://localhost", .instructions = "", .message = "" };
	json_auto_t *is_utf8 = json_string(text);
	struct chat_answer summary;
	struct error err = { 0 };

	content = text;
	if (!is_utf8 || chat_ask(&chat, arena, &err, &summary))
		return;
	fuzz_claim_plain(summary.model);

	_cleanup_(freep) char *lines = strdup(summary.text);

	for (char *rest = lines; rest;)
		fuzz_claim_plain(strsep(&rest, "\n"));
}

static bool is_here(const char *host)
{
	return *host != 'x';
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	_cleanup_(freep) char *text = fuzz_text(bytes, size);
	struct ras_report report;
	struct pod_labels labels;

	ras_report_parse(text, is_here, &arena, &report);
	for_each_item(entry, report.entries, report.entry_count)
		fuzz_claim(entry->communicator.rank < entry->communicator.size);
	read_summary(text, &arena);
	if (!cri_parse_labels(bytes, size, &arena, &labels))
		fuzz_claim_plain(pod_owner_of(&labels, cri_label).name ?: "");
	return 0;
}
