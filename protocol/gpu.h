/* SPDX-License-Identifier: MIT */
/* What can be seen of a process's GPUs, network ports and NCCL communicators, from outside. */
#pragma once

#include "protocol/codec.h"

#define GPU_COMMUNICATORS_MAX 256
#define GPU_DEVICES_MAX 32 /* of a process; of a host, those with the newest Xids are kept */
#define GPU_XIDS_MAX 4	   /* for one device */
#define GPU_SHARERS_MAX 64 /* ranks on one device; further ones are not tied to it */
/* Of a process; the rest are left out. An agent remembers the errors of as many. */
#define GPU_PORTS_MAX 64
/* For one process. With more, its ends do not show that its GPU has not begun. */
#define GPU_LINK_ENDS_MAX 1024

/* The collectives that NCCL counts, in its own order. It counts no sends, receives or replays. */
enum counted_collective {
	COUNTED_BROADCAST = 0,
	COUNTED_REDUCE = 1,
	COUNTED_ALL_GATHER = 2,
	COUNTED_REDUCE_SCATTER = 3,
	COUNTED_ALL_REDUCE = 4,
	COUNTED_KINDS
};

/**
 * One end of a connection through the network, and how far it is with its oldest unfinished work.
 *
 * Both ends count the same steps, from the making of the connection. A sender's GPU produces a
 * step, the network takes it, and it completes. A receiver offers room for it, it completes by
 * arriving, and the GPU consumes it.
 */
struct link_end {
	const char *adapter; /* "mlx5_0", or "NET/IB/0" if only its number is known */
	uint64_t base;	     /* the steps before that work */
	/*
	 * Of a collective, from 1; 0 for a send, a receive or no work. From NCCL 2.27 a rank counts
	 * only those for which it uses the network, so two ranks' numbers may differ.
	 */
	uint64_t sequence;
	uint32_t step_count; /* of that work; the next three are parts of it */
	uint32_t by_gpu;
	uint32_t offered;
	uint32_t completed;
	uint32_t rank; /* within the communicator; a process can send for others of its host */
	uint32_t peer;
	uint32_t connection; /* tells those of one pair of ranks apart */
	uint32_t queue;	     /* equal for receivers that share a queue of the adapter; or 0 */
	uint32_t slice;	     /* steps in one message */
	bool is_send;
	bool is_untouched; /* its GPU needs nobody in order to take the first step, and has not */
};

struct communicator {
	uint64_t hash;	    /* the same on all its members */
	uint64_t *launched; /* by enum counted_collective: launched by the host, not finished */
	uint32_t launched_count;
	uint32_t rank; /* within it */
	uint32_t size;
	uint32_t error; /* an ncclResult_t that an operation has met; 0 for none */

	/* Only the process's memory has these. */
	uint64_t kernels; /* launches, of sends too; from NCCL 2.27, only if they use its proxy */
	bool is_in_graph; /* a CUDA graph has captured it, and replays change no count */
	struct link_end *ends; /* after @network_error, only those whose work failed */
	uint32_t end_count;
	uint32_t network_error; /* an ncclResult_t at which its proxy thread has ended; or 0 */
	uint64_t collectives;	/* that it has launched or replayed, as its ends number them */
	bool has_all_ends;	/* that have work, and every socket that has sent */
	bool is_aborted;
	bool is_from_memory;
	/* From NCCL's progress counters, which may be a second old. */
	bool has_progress;
	bool is_running;   /* the GPU is inside an operation */
	uint64_t finished; /* by the GPU */
};

#define XID_FATAL_MARK " Fatal " /* in the text of an error of NVLink that ends the work */

/** An error that the driver has written to the kernel log. */
struct xid {
	const char *text; /* what follows the code */
	int64_t time_ns;  /* on the host's wall clock */
	uint32_t code;
	bool names_process; /* the driver blames this process, or a thread of it */

	/* Only struct host_gpus has these. */
	bool names_living; /* it blames a process that still exists */
	uint32_t rank_tag; /* the job's rank whose process it blames, plus one; or 0 */
};

struct gpu_device {
	const char *address; /* on the PCI bus, as the kernel log has it: "0000:3b:00" */
	const char *uuid;    /* "" until the driver has answered, as are the next two */
	const char *name;
	const char *trouble; /* the driver's own words, if it cannot use the device */
	struct xid *xids;    /* since the process started, oldest first */
	uint32_t xid_count;
	uint32_t uncorrected_errors; /* of its memory, since the driver was loaded */
	uint8_t busy_percent;	     /* a GPU that waits inside a collective counts as busy */
	bool has_busy_percent;

	/* Only struct host_gpus has these: the job's ranks that the agent has seen on it. */
	uint32_t *ranks;
	uint32_t rank_count;
};

/** The GPUs of a host that have logged errors since the job started there, whoever uses them. */
struct host_gpus {
	struct gpu_device *devices; /* with only their addresses, errors and ranks */
	uint32_t device_count;
	bool knows_all_ranks; /* the agent has seen the GPU of each rank that the job has there */
};

/** A port of an InfiniBand, RoCE or EFA adapter that the process has open. */
struct network_port {
	const char *name;  /* "mlx5_0:1" */
	const char *state; /* "ACTIVE", "DOWN", ... */
	uint64_t traffic;  /* bytes sent and received */
	uint64_t errors;   /* the sum of its counters of link failures and lost packets */
	bool is_down;	   /* and so is every other port of its adapter */

	/* The latest two readings between which @errors rose, on the host's wall clock; or 0. */
	int64_t rose_after_ns;
	int64_t rose_by_ns;
};

enum driver_status {
	DRIVER_UNASKED = 0, /* or it cannot be asked, as a gap says */
	DRIVER_ASKED = 1,
	DRIVER_ANSWERED = 2,
	DRIVER_SILENT = 3, /* for longer than a sound driver takes */
};

struct gpu_state {
	struct communicator *communicators;
	struct gpu_device *devices;
	struct network_port *ports;
	uint32_t communicator_count;
	uint32_t device_count;
	uint32_t port_count;
	uint64_t reading; /* equal in samples that share one answer of RAS; 0 if counted afresh */
	uint8_t driver;	  /* enum driver_status */
};

extern const struct codec_type xid_codec;
extern const struct codec_type communicator_codec;
extern const struct codec_type gpu_state_codec;
extern const struct codec_type host_gpus_codec;

/** As PyTorch spells it: "all_reduce". */
const char *counted_collective_name(enum counted_collective kind);

/** How many collectives of @kind have been launched. Safe on a decoded communicator. */
uint64_t communicator_launched(const struct communicator *communicator,
			       enum counted_collective kind);

/** How many of all kinds. */
uint64_t communicator_total(const struct communicator *communicator);

/** The same end as @like, which is from another sample; or NULL. Looks at @likely first. */
const struct link_end *communicator_find_end(const struct communicator *communicator,
					     const struct link_end *like, uint32_t likely);

/** The communicator @hash of @state, which may be NULL; or NULL. */
const struct communicator *gpu_state_communicator(const struct gpu_state *state, uint64_t hash);
