/* SPDX-License-Identifier: MIT */
/*
 * A capture: a short time series of every process of a job. It is all that analysis sees.
 *
 * Everything in it lives in its arena and has been decoded or copied by the codec, so its text is
 * never NULL and is safe to print.
 */
#pragma once

#include "protocol/dictionary.h"
#include "protocol/rankset.h"
#include "protocol/sample.h"
#include "protocol/watchdog_line.h"

#define CAPTURE_BYTES_MAX (16ULL << 30)
#define CAPTURE_DICTIONARY_BYTES_MAX (1ULL << 30)
#define CAPTURE_GAPS_MAX 256
#define CAPTURE_REMARKS_MAX 4
#define PROCESS_SAMPLES_MAX 1024 /* a file with more is refused */
#define JOB_ALIASES_MAX 8

struct job_alias {
	const char *id;
};

struct job {
	const char *id;	  /* what --job takes; "" for a dump of plain processes */
	const char *name; /* short, the same on all its hosts, and unlike @id not shared by other
			     jobs */
	struct job_alias *aliases; /* its other IDs: a Slurm step's, an inner launcher's */
	uint32_t alias_count;
	const char *number;	   /* Slurm's own, if @id may have been inherited; or "" */
	const char *launcher;	   /* "torchrun", "srun", "mpirun", or "" */
	const char *pod_namespace; /* under Kubernetes, else "" */
	const char *owner;	   /* of its pods, as in "JobSet/llm"; or "" */
	uint32_t uid;
	uint32_t world_size; /* 0 if no launcher says */
	int64_t patience_ns; /* that the job asks for; or 0 */
	bool is_unwatched;   /* it asks not to be watched */
	/* It has only launchers so far, which wait for each other. They stand for its ranks. */
	bool is_forming;
	uint32_t joined_count; /* of those launchers, or 0 if this is not known */
};

enum capture_origin {
	CAPTURE_LIVE = 0,
	CAPTURE_DUMPS = 1, /* Flight Recorder files: one sample a rank, with no threads */
	CAPTURE_LOG = 2,   /* the same, from the lines that ranks logged at a timeout */
};

/** What a job's logs show to have happened to it. */
enum job_end {
	END_TIMEOUT = 0,
	END_FAILURE = 1,      /* a rank failed, and no operation timed out */
	END_STALL_REPORT = 2, /* a library or a tool says that some rank is late */
	END_UNKNOWN = 3,      /* there are only stacks */
	END_CANCELLED = 4,    /* by its scheduler, before anything had failed */
};

/** What tells a stall from a hang, besides the samples. It is saved, so that `show` agrees. */
struct patience {
	int64_t base_ns;	      /* as --patience gives it; 0 for the default */
	int64_t known_stall_ns;	      /* for how long a watch had seen the job stand still; or 0 */
	int64_t known_work_ns;	      /* how long ago a watch last saw work in that stall; or 0 */
	struct earlier_pause *pauses; /* that a watch has seen end, by the site of their verdict */
	uint32_t pause_count;
};

struct capture_info {
	struct job job;
	struct patience patience;
	const char *version; /* of the hangdx that took it */
	int64_t start_ns;    /* wall clock */
	int64_t timeout_ns;  /* when an operation timed out, if that is why it was taken; else 0 */
	struct gap *gaps;    /* those that belong to no host or process */
	uint32_t gap_count;
	uint8_t source; /* enum capture_origin */
	uint8_t end;	/* enum job_end, for CAPTURE_LOG */
	uint8_t death;	/* enum watchdog_death. For a watch, @timeout_ns is the time of that. */
	struct rankset death_ranks; /* whose watchdogs ended so, as far as a log says */
	struct log_line *remarks;   /* of a log, which no rule can use */
	uint32_t remark_count;
	bool is_summary; /* its hosts were asked for summaries; see summary.h */
};

enum host_status {
	HOST_SILENT = 0, /* it was asked, and sent no sample */
	HOST_ANSWERED = 1,
};

struct host {
	const char *name;
	struct rankset ranks;	 /* those that the launcher put here, as far as it says */
	int64_t clock_offset_ns; /* its wall clock less the hub's */
	int64_t clock_set_ns;	 /* when its agent last found that clock set forward; or 0 */
	struct gap *gaps;
	uint32_t gap_count;
	uint8_t status;	    /* enum host_status */
	bool fully_scanned; /* no process that could be a rank of the job was unreadable */
	bool launcher_alive;
	struct host_gpus gpus; /* even if it is silent, since the job no longer runs there */
};

enum process_role {
	PROCESS_PLAIN = 0, /* not part of a job */
	PROCESS_RANK = 1,
	PROCESS_CHILD = 2,  /* below a rank: a loader worker, a subprocess */
	PROCESS_ORPHAN = 3, /* left behind by a rank that has exited */
	PROCESS_DRIVER = 4, /* no rank, but it started the ranks and may give them their work */
	PROCESS_HELPER = 5, /* another process of the job, such as an actor or a driver's worker */
};

/** What a job's logs say of one rank, besides its operations and its stacks. */
struct logged_end {
	const char *reporter;	  /* that calls it missing, as "Horovod"; or "" */
	const char *missing_from; /* an operation; "" if it does not answer at all */
	struct xid *xid;	  /* that its GPU met before anything timed out, or NULL */
	uint32_t signal;	  /* that ended it, if it failed first; or 0 */
	bool has_failed_first;	  /* or in the same way as the rank that did */
	bool has_signalled;	  /* to the others that it has timed out */
	bool is_report_sure;
	bool is_silence_proof; /* that it had no operation unfinished */
};

/** A process is known by its host, its ID and its start time. Its rank is an attribute. */
struct process {
	const char *name;    /* the kernel's */
	const char *program; /* the executable or script, without arguments, which may be secret */
	const char *pod;     /* under Kubernetes, else "" */
	const char *container;	/* in that pod, or "" */
	const char *pod_uid;	/* "" if only the job itself has named the pod */
	uint64_t start_ticks;	/* field 22 of /proc/PID/stat */
	struct sample *samples; /* by round */
	uint32_t sample_count;
	uint32_t host; /* an index into the capture's hosts */
	uint32_t pid;
	uint32_t parent_pid;
	uint32_t uid;
	uint32_t rank;		   /* its own or its owner's; see process_has_rank() */
	uint8_t role;		   /* enum process_role */
	struct logged_end *logged; /* NULL unless it is from a log */
};

struct capture {
	struct arena arena;
	struct dictionary dictionary;
	struct capture_info info;
	struct host *hosts;
	struct process *processes;
	uint32_t host_count;
	uint32_t process_count;
	/* If set before the first sample: the most that a process gets, which saves growing. */
	uint32_t samples_each;
};

extern const struct codec_type job_codec;
extern const struct codec_type patience_codec;
extern const struct codec_type capture_info_codec;
extern const struct codec_type host_codec;
extern const struct codec_type process_codec; /* without its samples */

static inline bool process_role_is_auxiliary(enum process_role role)
{
	return role != PROCESS_RANK && role != PROCESS_PLAIN;
}

static inline bool process_has_rank(const struct process *process)
{
	return process->role == PROCESS_RANK || process->role == PROCESS_CHILD ||
	       process->role == PROCESS_ORPHAN;
}

#define JOB_ANY "*" /* every job answers to it, so that the liveliest is taken */

/** True if `--job @text` can mean @job: it is the job's ID, its name or one of its aliases. */
bool job_answers_to(const struct job *job, const char *text);

/** True if both are of one user, and of one Kubernetes namespace or none. */
bool job_has_same_user(const struct job *a, const struct job *b);

/** For messages: its ID, with "in NAMESPACE" under Kubernetes. */
const char *job_title(const struct job *job, struct arena *arena);

int capture_create(const struct capture_info *info, struct capture **ret);
void capture_destroy(struct capture *capture);
DEFINE_CLEANUP(struct capture, capture_destroy)

/*
 * Add a copy. Earlier hosts or processes may move, so keep indexes, not pointers.
 *
 * Return: the new index, -ENOMEM, or -EBADMSG for a rank or host that cannot be.
 */
int capture_add_host(struct capture *capture, const struct host *host);
int capture_add_process(struct capture *capture, const struct process *process);

/** Replace the host at @index with a copy of @host. Return: 0, or as capture_add_host(). */
int capture_set_host(struct capture *capture, uint32_t index, const struct host *host);

/**
 * Append @sample, whole or as sample_drop_unchanged() left it, to the process at @index.
 *
 * What it points to is not copied: decode or copy it into the capture's arena. A time in its
 * recorder that cannot be is set to 0.
 * Return: 0, -ENOMEM, -E2BIG, or -EBADMSG if it does not follow from the sample before it.
 */
int capture_add_sample(struct capture *capture, uint32_t index, const struct sample *sample);

/** Drop every sample of a later round. */
void capture_keep_first_round(struct capture *capture);

/** True if @process was first sampled after the capture's timeout, and so shows the abort. */
bool capture_is_after_timeout(const struct capture *capture, const struct process *process);

/** Note something that could not be seen. Past CAPTURE_GAPS_MAX, further ones are dropped. */
void capture_add_gap(struct capture *capture, const char *what, const char *remedy);
