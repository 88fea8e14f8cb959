// What both doubles see. Files in the ROCm root (ROOT) control them:
//   NAME.gpus   one device a line: domain location kfd-node architecture unique-id compute-units bytes
//   NAME.init   what init does: "abort", "hang", "leak", or a status to return
//   NAME.fail   the name of one call that fails
// Each init appends a byte to NAME.starts.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct gpu {
	unsigned domain, location, node, units;
	char architecture[32];
	uint64_t id, bytes;
} gpus[128];
static int count;

static const char *word_in(const char *path) {
	static char word[64];
	FILE *f = fopen(path, "r");
	if (!f || fscanf(f, "%63s", word) != 1) word[0] = 0;
	if (f) fclose(f);
	return word;
}

#define FAILS (strcmp(word_in(ROOT "/" NAME ".fail"), __func__) == 0)

static int start(void) {
	FILE *f = fopen(ROOT "/" NAME ".starts", "a");
	if (f) fputc('x', f), fclose(f);

	const char *action = word_in(ROOT "/" NAME ".init");
	if (!strcmp(action, "abort")) abort();
	if (!strcmp(action, "leak")) memset(malloc(256 << 20), 1, 256 << 20);
	while (!strcmp(action, "hang") || !strcmp(action, "leak")) pause();
	if (*action) return atoi(action);

	count = 0;
	if (!(f = fopen(ROOT "/" NAME ".gpus", "r"))) return 0;
	for (struct gpu *g = gpus; count < 128; g++, count++)
		if (fscanf(f, "%u %u %u %31s %" SCNx64 " %u %" SCNu64, &g->domain, &g->location, &g->node, g->architecture, &g->id, &g->units, &g->bytes) != 7) break;
	fclose(f);
	// The real runtimes obey this too.
	if (getenv("ROCR_VISIBLE_DEVICES") && count > 1) count = 1;
	return 0;
}
