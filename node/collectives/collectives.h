/* SPDX-License-Identifier: MIT */
/* Evidence from PyTorch's Flight Recorder, read from memory with no help from the process. */
#pragma once

#include "node/evidence/evidence.h"

/** Fills a sample's recorder, or says in a gap why a PyTorch process has none. */
extern const struct evidence_source collectives_source;
