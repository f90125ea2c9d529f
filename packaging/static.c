// SPDX-License-Identifier: MIT
/* What only the static binary needs. */
#include <nss.h>
#include <stdint.h>

#include "base/cleanup.h"

/*
 * A module of the host's would bring the host's glibc into a process that has its own, and the two
 * need not agree. So users and hosts come only from the sources that are built in, and the linker
 * sends libdw's search for debuginfod here.
 */
__attribute__((constructor)) static void use_built_in_name_services(void)
{
	__nss_configure_lookup("passwd", "files");
	__nss_configure_lookup("group", "files");
	__nss_configure_lookup("services", "files");
	__nss_configure_lookup("protocols", "files");
	__nss_configure_lookup("hosts", "files dns");
}

void *refuse_module(const char *path, int flags) __asm__("__wrap_dlopen");

void *refuse_module(const char *path _unused_, int flags _unused_)
{
	return NULL;
}

/*
 * Debian's libzmq.a refers to Kerberos, which has no static archive. hangdx never asks for that
 * mechanism, and a peer cannot: libzmq closes a connection whose mechanism is not the socket's.
 */
#define GSS_S_UNAVAILABLE (16U << 16)
#define GSS_FUNCTION(name) uint32_t gss_##name(void) __attribute__((alias("gss_unavailable")))

static uint32_t gss_unavailable(void)
{
	return GSS_S_UNAVAILABLE;
}

GSS_FUNCTION(accept_sec_context);
GSS_FUNCTION(acquire_cred);
GSS_FUNCTION(delete_sec_context);
GSS_FUNCTION(display_name);
GSS_FUNCTION(import_name);
GSS_FUNCTION(init_sec_context);
GSS_FUNCTION(release_buffer);
GSS_FUNCTION(release_cred);
GSS_FUNCTION(release_name);
GSS_FUNCTION(unwrap);
GSS_FUNCTION(wrap);

const void *GSS_C_NT_HOSTBASED_SERVICE, *GSS_C_NT_USER_NAME;
