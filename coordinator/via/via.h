/* SPDX-License-Identifier: MIT */
/*
 * Reach a job's hosts without services: plan the srun, ssh or kubectl commands that start a
 * short-lived agent on each, speaking on its standard streams.
 */
#pragma once

#include "base/arena.h"
#include "base/flags.h"
#include "coordinator/hub/transport/agent_launch.h"
#include "coordinator/via/options.h"

/** Check the flags against each other, with or without --via. Return: 0, or -EINVAL for wrong
 * usage. */
int via_check(const struct via_options *options, struct error *err);

/**
 * Plan the launches for @options, which have @via and have passed via_check().
 *
 * Sets @options->job to what the agents must be asked for, where the engine knows better.
 * May run squeue or kubectl, and waits for it. Each argv is for execvp(), never for a shell.
 *
 * Return: 0, -EINPROGRESS if the job has yet to start, -ENOENT if it is gone, or another errno.
 */
int via_plan(struct via_options *options, struct arena *arena, struct error *err,
	     struct agent_launch **ret, uint32_t *ret_count);

/** If @err says that the pods have no job or several, put that in the words that the user gave. */
void via_explain(const struct via_options *options, struct error *err);

int via_parse_engine(const char *text, struct error *err, void *value);
int via_parse_argument(const char *text, struct error *err, void *value);

/* clang-format off */
/** Rows for a command's flags. */
#define OPTION_VIA(options) \
	{ "via", 0, "slurm|ssh|kubectl", "Reach all the job's hosts through this program. It needs " \
	  "no hangdx services", via_parse_engine, &(options).via, "HANGDX_VIA" }
#define OPTIONS_VIA_DETAILS(options) \
	FLAG_HEADING("With --via"), \
	{ "hosts", 0, "LIST", "The hosts or pods, as in 'gpu[001-064]'", flag_text, \
	  &(options).hosts, NULL }, \
	{ "hostfile", 0, "FILE", "A file of hosts, as for mpirun or DeepSpeed", flag_text, \
	  &(options).host_file, NULL }, \
	{ "remote-path", 0, "PATH", "Where hangdx is on the hosts (default: the same path as " \
	  "here; a pod without hangdx gets a copy)", flag_text, &(options).remote_path, \
	  "HANGDX_REMOTE_PATH" }, \
	{ "via-option", 0, "ARGUMENT", "One more argument for srun, ssh or kubectl; may be " \
	  "repeated", via_parse_argument, &(options).arguments, NULL }, \
	FLAG_HEADING("Kubernetes pods"), \
	{ "namespace", 0, "NAME", "Look only at pods in this namespace", flag_text, \
	  &(options).pod_namespace, NULL }, \
	{ "container", 0, "NAME", "With --via kubectl: the job's container in each pod", \
	  flag_text, &(options).container, NULL }, \
	{ "static-binary", 0, "FILE", "With --via kubectl: the static hangdx to copy into pods " \
	  "that have none (default: this one, if it is static)", flag_text, \
	  &(options).static_binary, "HANGDX_STATIC_BINARY" }, \
	{ "debug-image", 0, "IMAGE", "With --via kubectl: run hangdx from IMAGE in an ephemeral " \
	  "container, which stays listed in the pod", flag_text, &(options).debug_image, NULL }
/* clang-format on */

/** The namespace of --namespace for a selector. NULL where kubectl has chosen the pods by it. */
const char *via_namespace_limit(const struct via_options *options);
