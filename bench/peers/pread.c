/* usage: pread PASSES PATH...
   Reads each file once a pass, or calls fstat if it is a directory, and prints the
   CPU nanoseconds of one pass. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static long long cpu_now(void) {
  struct timespec t;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char** argv) {
  if (argc < 3) return fputs("usage: pread PASSES PATH...\n", stderr), 2;
  int passes = atoi(argv[1]), count = argc - 2, fds[count], is_dir[count];
  struct stat status;
  for (int i = 0; i < count; i++) {
    if ((fds[i] = open(argv[i + 2], O_RDONLY)) < 0 || fstat(fds[i], &status) < 0) return perror(argv[i + 2]), 1;
    is_dir[i] = S_ISDIR(status.st_mode);
  }

  char page[4096];
  long long start = cpu_now();
  for (int pass = 0; pass < passes; pass++)
    for (int i = 0; i < count; i++)
      if ((is_dir[i] ? fstat(fds[i], &status) : pread(fds[i], page, sizeof page, 0)) < 0) return perror(argv[i + 2]), 1;
  printf("%lld\n", (cpu_now() - start) / passes);
}
