// SPDX-License-Identifier: MIT
/* Preloaded, this holds up every flush to the disk for as long as the file $STUCK_DISK exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd)
{
	const char *path = getenv("STUCK_DISK");

	while (path && !access(path, F_OK))
		usleep(10000);
	return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}
