/* Preloaded, this lets a process arrange its own death at its Nth change to a file.
 * A write is let through in part first, in whole pages, as the kernel may leave it. */

#define _GNU_SOURCE
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static long fuse, eighths;

void light_fuse(long changes, long share) {
    fuse = changes;
    eighths = share;
}

static int burnt(void) { return fuse > 0 && --fuse == 0; }

#define WRITER(name) \
    ssize_t name(int file, const void *bytes, size_t length, off_t at) { \
        int fatal = burnt(); \
        size_t part = fatal ? length * eighths / 8 / 4096 * 4096 : length; \
        ssize_t written = syscall(SYS_pwrite64, file, bytes, part, at); \
        if (fatal) kill(getpid(), SIGKILL); \
        return written; \
    }

/* Every other step of a checkpoint is followed by one of these. */
#define SYNCER(name) \
    int name(int file) { \
        if (burnt()) kill(getpid(), SIGKILL); \
        return syscall(SYS_##name, file); \
    }

WRITER(pwrite)
WRITER(pwrite64)
SYNCER(fsync)
SYNCER(fdatasync)
