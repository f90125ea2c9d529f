// SPDX-License-Identifier: MIT
#include "coordinator/cli/listings.h"

#include "base/text.h"
#include "coordinator/cli/options.h"
#include "coordinator/cli/send_query.h"
#include "coordinator/report/listing.h"

static bool is_healthy(const struct listing *listing)
{
	for_each_item(node, listing->nodes, listing->node_count) {
		if (*node->trouble)
			return false;
		for_each_item(check, node->checks, node->check_count) {
			if (check->status == CHECK_FAILED)
				return false;
		}
	}
	return listing->node_count;
}

static int forget(const char *command, struct route *route, const char *host, int64_t timeout_ns)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;

	if (!route->coordinator)
		return flags_refuse(command, "--forget needs --coordinator");
	route->host = host;
	if (send_query(route, &(struct query){ .kind = QUERY_FORGET, .timeout_ns = timeout_ns },
		       &answer))
		return error_print(&answer.error);
	return EXIT_CODE_OK;
}

static int list(enum query_kind kind, const char *summary, const char *examples, int argc,
		char **argv)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;
	struct options options = OPTIONS_INIT;
	struct route route = { 0 };
	const char *forgotten = NULL;
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		OPTIONS_TEXT_OR_JSON(options),
		OPTIONS_ROUTE(route),
		OPTION_TIMEOUT(options),
		/* These come last, so that a command can leave them out. */
		OPTION_HOST(route, "List only this host"),
		{ "forget", 0, "HOST", "Stop listing a host that is lost and will not come back",
		  flag_text, &forgotten, NULL },
	};

	flags_parse(&(struct usage){ .summary = summary,
				     .examples = examples,
				     .flags = flags,
				     .flag_count = ARRAY_SIZE(flags) - (kind == QUERY_JOBS) -
						   (kind != QUERY_NODES) },
		    argc, argv);

	bool as_json = text_equal(options.format, "json");
	if (route_check(argv[0], &route))
		return EXIT_CODE_USAGE;
	if (forgotten)
		return forget(argv[0], &route, forgotten, options.timeout_ns);
	if (send_query(&route, &(struct query){ .kind = kind, .timeout_ns = options.timeout_ns },
		       &answer) ||
	    listing_print(&answer.listing, kind, as_json, &answer.error))
		return error_print(&answer.error);
	return kind != QUERY_DOCTOR || is_healthy(&answer.listing) ? EXIT_CODE_OK
								   : EXIT_CODE_FAILED;
}

int jobs_command(int argc, char **argv)
{
	return list(QUERY_JOBS, "List the running jobs. --job takes a job's ID or its name.",
		    "  hangdx jobs\n  hangdx jobs --via ssh --hosts 'gpu[001-064]'", argc, argv);
}

int nodes_command(int argc, char **argv)
{
	return list(QUERY_NODES, "List the hosts, and say whose agents answer.",
		    "  hangdx nodes --coordinator tcp://head:7400", argc, argv);
}

int doctor_command(int argc, char **argv)
{
	return list(QUERY_DOCTOR,
		    "Say what works on each host, and how to fix what does not. The exit code is 1 "
		    "if hangdx cannot work on some host.",
		    "  hangdx doctor\n  hangdx doctor --coordinator tcp://head:7400 --host gpu017",
		    argc, argv);
}
