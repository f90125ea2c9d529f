/* SPDX-License-Identifier: MIT */
/* The private part of the stand-in for NCCL. */
#pragma once

#include <nccl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define RANKS_MAX 16
#define COMMUNICATORS_MAX 32
#define COUNTED_FUNCTIONS 5
#define SIGNATURES 64

/* What the ranks of a communicator share, in a file that they all map. */
struct fabric {
	_Atomic uint32_t joined;
	_Atomic uint64_t cut_at; /* the first collective, from 1, that does not get through; or 0 */
	struct peer {
		_Atomic uint64_t entered; /* collectives that its device has begun */
		uint64_t signatures[SIGNATURES];
		_Atomic uint64_t sent[RANKS_MAX];
		uint64_t received[RANKS_MAX];
		uint64_t launched[COUNTED_FUNCTIONS]; /* for RAS, as are the next two */
		int pid;
		int device;
	} peers[RANKS_MAX];
};

/* These names are the real library's. Their order is not, so that only DWARF can find them. */
struct ncclComm {
	struct fabric *fabric;
	int nRanks;
	int rank;
	uint64_t seqNumber[COUNTED_FUNCTIONS];
	int64_t busId;
	uint64_t opCount;
	ncclResult_t asyncResult;
	int localPersistentRefs;
	uint64_t commHash;
	struct profiled *profiled;
	_Atomic bool is_deaf; /* see standin_deafen() */
};

extern __attribute__((visibility("hidden"))) struct ncclComm **ncclComms;
extern __attribute__((visibility("hidden"))) int nNcclComms;

/** Listen on the port of NCCL_RAS_ADDR, if that is set, and answer as RAS does. */
void ras_start(void);
