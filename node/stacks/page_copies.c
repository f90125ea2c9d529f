// SPDX-License-Identifier: MIT
#include "node/stacks/page_copies.h"

#include <bpf/bpf.h>

#include "bpf/walk.h"
#include "node/evidence/bpf_load.h"
#include "pages.skel.h"

bool page_copies_begin(struct page_copies *copies)
{
	if (!copies->programs && !copies->was_refused) {
		bpf_load_prepare();
		copies->programs = pages_bpf__open_and_load();
		copies->was_refused = !copies->programs;
	}
	copies->wanted_count = copies->asked_count = 0;
	return copies->programs;
}

void page_copies_deinit(struct page_copies *copies)
{
	pages_bpf__destroy(copies->programs);
}

int page_copies_ask(struct page_copies *copies)
{
	int map = bpf_map__fd(copies->programs->maps.pages);
	struct copied_page page = { .error = -EAGAIN };

	copies->asked_count = 0;
	for (uint32_t i = 0; i <= copies->wanted_count && i < COPIED_PAGES_MAX; i++) {
		page.address = i < copies->wanted_count ? copies->addresses[i] : 0;

		int result = bpf_map_update_elem(map, &i, &page, BPF_ANY);

		if (result)
			return result;
	}
	copies->asked_count = copies->wanted_count;
	return bpf_program__fd(copies->programs->progs.copy_pages);
}

bool page_copies_read(struct page_copies *copies, uint64_t address, void *ret)
{
	uint64_t offset = address % COPIED_PAGE_SIZE, start = address - offset;
	struct copied_page page;
	uint32_t i = 0;

	while (i < copies->wanted_count && copies->addresses[i] != start)
		i++;
	if (i == copies->wanted_count && i < COPIED_PAGES_MAX && start)
		copies->addresses[copies->wanted_count++] = start;
	if (i >= copies->asked_count ||
	    bpf_map_lookup_elem(bpf_map__fd(copies->programs->maps.pages), &i, &page) || page.error)
		return false;
	memcpy(ret, page.bytes + offset, MEMORY_LINE_SIZE);
	return true;
}
