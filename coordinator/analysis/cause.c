// SPDX-License-Identifier: MIT
#include "coordinator/analysis/cause.h"

static const struct {
	const char *name;
	unsigned int traits;
	const char *advice;
} causes[] = {
#define CAUSE(constant, name, traits, advice) [constant] = { name, traits, advice },
#include "coordinator/analysis/causes.inc"
#undef CAUSE
};

const char *cause_name(enum cause cause)
{
	return causes[cause].name;
}

const char *cause_advice(enum cause cause)
{
	return causes[cause].advice;
}

bool cause_has(enum cause cause, enum cause_trait trait)
{
	return causes[cause].traits & trait;
}
