/* Misbehaviour on request. The file "fault" holds a call and what it does. */
#include <unistd.h>

static char fault[32];

static int is(const char* name) { return !strcmp(fault, name); }

/* Returns the status with which the call should end at once, or 0. Faults that
   concern values are left in the variable above. */
static rdc_status_t misbehave(const char* call) {
  char where[32] = "";
  unsigned status = 0;
  FILE* f = root_file("fault", "r");
  if (!f || fscanf(f, "%31s %31s", where, fault) != 2 || strcmp(where, call)) fault[0] = 0;
  if (f) fclose(f);

  if (is("segfault")) *(volatile int*)8 = 1;
  if (is("abort")) abort();
  if (is("exit")) exit(7);
  if (is("print"))
    for (int i = 0; i < 5000; i++) printf("chatter %d from %s\n", i, call);
  if (is("fork")) {
    pid_t child = fork();
    if (child == 0) {
      sleep(120);
      _exit(0);
    }
    record("forked %d", child);
  }
  for (int i = 0; is("leak") && i < 400; i++) {
    static void* volatile leaked;
    leaked = memset(malloc(4 << 20), 1, 4 << 20);
    (void)leaked;
    usleep(5000);
  }
  while (is("hang") || is("leak") || is("fork")) sleep(1);
  sscanf(fault, "status=%u", &status);
  return status;
}
