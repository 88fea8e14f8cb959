// A double of KFD's event ioctl, to be preloaded. Each stream follows the file
// EVENT_DIR/GPUID from its present end, and passes on the lines that its mask asks
// for, eight bytes at a time as some kernels do. The mask shows in GPUID.mask.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/kfd_ioctl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct client {
	int fd;
	__u32 gpuid;
	__u64 mask;
	FILE *events;
};

static void show_mask(struct client *c) {
	char path[4096];
	snprintf(path, sizeof path, EVENT_DIR "/%u.mask", c->gpuid);
	FILE *f = fopen(path, "w");
	if (f) {
		fprintf(f, "%llx", (unsigned long long)c->mask);
		fclose(f);
	}
}

static int wanted(struct client *c, unsigned long event) {
	int own = event >= KFD_SMI_EVENT_MIGRATE_START;
	return (c->mask & KFD_SMI_EVENT_MASK_FROM_INDEX(event)) &&
	       (!own || (c->mask & KFD_SMI_EVENT_MASK_FROM_INDEX(KFD_SMI_EVENT_ALL_PROCESS)));
}

static void *serve(void *arg) {
	struct client *c = arg;
	char line[KFD_SMI_EVENT_MSG_SIZE];
	size_t n = 0;
	for (;;) {
		struct pollfd p = {c->fd, POLLIN, 0};
		if (poll(&p, 1, 10) > 0) {
			if (read(c->fd, &c->mask, sizeof c->mask) != sizeof c->mask) return NULL;
			show_mask(c);
		}
		clearerr(c->events);
		for (int ch; (ch = fgetc(c->events)) != EOF;) {
			if (n < sizeof line) line[n++] = ch;
			if (ch != '\n') continue;
			if (wanted(c, strtoul(line, NULL, 16)))
				for (size_t at = 0; at < n; at += 8) send(c->fd, line + at, n - at < 8 ? n - at : 8, MSG_NOSIGNAL);
			n = 0;
		}
	}
}

static int is_node(int fd) {
	struct stat a, b;
	return !fstat(fd, &a) && !stat(NODE, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

int ioctl(int fd, unsigned long request, ...) {
	va_list list;
	va_start(list, request);
	struct kfd_ioctl_smi_events_args *args = va_arg(list, void *);
	va_end(list);
	if (request != AMDKFD_IOC_SMI_EVENTS || !is_node(fd)) return syscall(SYS_ioctl, fd, request, args);

	char path[4096];
	snprintf(path, sizeof path, EVENT_DIR "/%u", args->gpuid);
	FILE *events = fopen(path, "r");
	int ends[2];
	if (!events || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends)) {
		errno = EINVAL;
		return -1;
	}
	fseek(events, 0, SEEK_END);
	struct client *c = malloc(sizeof *c);
	*c = (struct client){ends[0], args->gpuid, 0, events};
	pthread_t thread;
	pthread_create(&thread, NULL, serve, c);
	args->anon_fd = ends[1];
	return 0;
}
