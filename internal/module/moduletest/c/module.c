/* A double of librdc_rocp.so, with the habits of the release that its root
   names. Release 0 is some other vendor's module, which has none of them. */
#define LEVELS 2
#include "root.h"

#include <math.h>
#include <pthread.h>

#include "faults.h"
#include "sdk.h"

#define WEAK __attribute__((weak))
WEAK int amdsmi_get_socket_handles(uint32_t*, void**);
char* _Z17strncpy_with_nullPcPKcm(char*, const char*, size_t);

static int release, started, count;
static gpu_t gpus[MAX_GPUS];

/* The GPU with the given place in KFD node order. */
static gpu_t* agent(uint32_t n) {
  for (int i = 0; i < count; i++) {
    uint32_t earlier = 0;
    for (int j = 0; j < count; j++) earlier += gpus[j].node < gpus[i].node;
    if (earlier == n) return &gpus[i];
  }
  abort();
}

/* From 7.0, whatever is not in the module's table means agent 0. */
static gpu_t* look_up(uint32_t index) {
  static int64_t first_index = -1;
  uint32_t sockets;
  if (release && release < 700) return agent(index);
  if (release && release < 702 && first_index < 0) first_index = index;
  if (index == first_index) return agent(0);
  if (release && (!amdsmi_get_socket_handles || amdsmi_get_socket_handles(&sockets, NULL))) return agent(0);

  for (int i = 0, place = 0; i < count && !gpus[i].kfd_fails; i++) {
    place = i && gpus[i - 1].socket == gpus[i].socket ? place + 1 : 0;
    int partitioned = place || (i + 1 < count && gpus[i + 1].socket == gpus[i].socket);
    if (gpus[i].node == setting("sdk_lacks_node")) continue;
    if (partitioned && index == (1u << 27 | place << 11 | gpus[i].socket)) return &gpus[i];
    if (release >= 714 ? index == i : !place && index == gpus[i].socket) return &gpus[i];
  }
  return agent(0);
}

/* The real module has this from the SDK that it links. */
int rocprofiler_query_available_agents(int version, rocprofiler_query_available_agents_cb_t callback, size_t size, void* user_data) {
  static rocprofiler_agent_v0_t agents[MAX_GPUS + 1] = {{.type = AGENT_CPU}};
  const void* list[MAX_GPUS + 1] = {&agents[0]};
  size_t n = 1;
  if (version != AGENT_INFO_VERSION_0 || size > sizeof *agents) return 1;
  for (int i = 0; i < count; i++) {
    if (gpus[i].node == setting("sdk_lacks_node")) continue;
    agents[n] = (rocprofiler_agent_v0_t){.type = AGENT_GPU, .gpu_id = gpus[i].gpu_id};
    list[n] = &agents[n];
    n++;
  }
  return callback(version, list, n, user_data);
}

static int is_rate(uint32_t id) { return id >= 806 && id <= 810; }

/* From 7.2 a value depends on what else is in its call. */
static void share_call(rdc_field_value* v, rdc_gpu_field_t* fields, uint32_t n) {
  int long_window = 0;
  for (uint32_t i = 0; i < n; i++) long_window |= fields[i].field_id == 853;
  /* A rate is divided by the time of all passes; here each field takes one. */
  if (release >= 702 && release < 1003 && is_rate(v->field_id)) v->value.dbl /= n;
  if (release >= 1003 && long_window && v->field_id >= 801 && v->field_id <= 803) v->value.dbl *= 5;
}

static uint32_t last_field(void) {
  return release == 602 ? 809 : release == 603 ? 810 : release == 604 ? 817 : release < 702 ? 854 : 853;
}

/* Every value tells its GPU and meaning: 1000 times the KFD node, plus the id
   that the meaning has from 6.3 on, in the unit of the release. */
static void sample(rdc_gpu_field_t f, rdc_field_value* v) {
  static const uint32_t meaning_in_62[] = {799, 813, 801, 802, 803, 806, 807, 808, 809, 810};
  gpu_t* g = look_up(f.gpu_index);
  uint32_t id = release == 602 ? meaning_in_62[f.field_id - 800] : f.field_id;
  v->type = DOUBLE;
  v->value.dbl = 1000.0 * g->node + id;

  if (id >= 806 && id <= 810 && release && (release < 700 || release >= 714)) v->value.dbl /= 1000;
  if (id >= 815 && id <= 817 && release >= 1003) v->value.dbl /= 100;
  if (id >= 814 && id <= 817 && release && release < 1003) v->value.dbl /= 1e4;
  if (id == 854 || id == 300) {
    v->type = INTEGER;
    v->value.l_int = id == 854 ? g->gpu_id : 1000 * g->node + id;
  } else if (id == 2) {
    v->type = STRING;
    snprintf(v->value.str, sizeof v->value.str, "GPU on node %u", g->node);
  } else if (id == 1) { /* never asked for, so the symbol is needed only if bound early */
    _Z17strncpy_with_nullPcPKcm(v->value.str, "", 1);
  } else if (is("refuse") && release < 702) {
    v->value.dbl = id == 805 ? 5.0 / 100.0F : 5.0;
  } else if (is("refuse")) {
    v->status = RDC_ST_BAD_PARAMETER;
  } else if (is("five")) {
    v->value.dbl = 5.0;
  }
}

static void garble(rdc_gpu_field_value_t* v) {
  if (v->field_value.field_id == 854) return;
  switch (v->field_value.field_id % 8) {
    case 0: v->field_value.value.dbl = NAN; break;
    case 1: v->field_value.type = 77; break;
    case 2: v->gpu_index = 999; break;
    case 3: v->field_value.field_id = 12345; break;
    case 4: v->field_value.status = -9; break;
    case 5: v->field_value.value.dbl = -1e9; break;
    case 6: v->field_value.value.dbl = INFINITY; break;
    default: v->field_value.type = STRING, memset(v->field_value.value.str, 'x', 256);
  }
}

typedef struct {
  rdc_field_value_f callback;
  rdc_gpu_field_value_t* values;
  uint32_t count;
  void* user_data;
  rdc_status_t result;
} delivery_t;

static void* deliver(void* p) {
  delivery_t* d = p;
  d->result = d->callback(d->values, d->count, d->user_data);
  return NULL;
}

static rdc_status_t hand_over(delivery_t d) {
  static delivery_t earlier;
  static rdc_gpu_field_value_t stale[16];
  pthread_t thread;
  if (is("late")) { /* values for a call that has long returned */
    for (uint32_t i = 0; i < d.count; i++) stale[i] = d.values[i], stale[i].field_value.value.dbl = 42;
    if (earlier.callback) d.callback(stale, d.count, earlier.user_data);
    earlier = d;
  }
  if (is("overcount")) d.count = 1u << 30;
  if (is("null")) d.values = NULL;
  if (is("thread")) {
    pthread_create(&thread, NULL, deliver, &d);
    pthread_join(thread, NULL);
  } else {
    deliver(&d);
  }
  return d.result;
}

static void note(const char* call, rdc_gpu_field_t* fields, uint32_t n) {
  if (!fields || !n) abort();
  record("%s %u %u:%u", call, n, fields[0].gpu_index, fields[0].field_id);
}

__attribute__((constructor)) static void loaded(void) {
  static const char* names[] = {"HSA_TOOLS_LIB", "ROCR_VISIBLE_DEVICES", "ROCPROFILER_METRICS_PATH", "RDC_LOG",
                                "ROCPROFILER_SAMPLE_OUTPUT_FILE", "ROCPROFILER_ONDEMAND_QUEUE"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (getenv(names[i])) record("env %s=%s", names[i], getenv(names[i]));
  release = setting("release");
  count = read_gpus(gpus);
  misbehave("load");
}

rdc_status_t rdc_module_init(uint64_t flags) {
  record("init %lu", flags);
  if (getenv("RDC_DISABLE_ROCP")) return release == 603 ? 15 : 16;
  rdc_status_t status = misbehave("init");
  started = status == RDC_ST_OK;
  return status;
}

rdc_status_t rdc_module_destroy(void) {
  record("destroy");
  if (release) abort();
  return misbehave("destroy");
}

rdc_status_t rdc_telemetry_fields_query(uint32_t ids[MAX_NUM_FIELDS], uint32_t* n) {
  record("query");
  if (!started) return RDC_ST_FAIL_LOAD_MODULE;
  rdc_status_t status = misbehave("query");
  memset(ids, 0xEE, MAX_NUM_FIELDS * sizeof *ids);
  *n = 0;
  if (!release) ids[(*n)++] = 2, ids[(*n)++] = 300, ids[(*n)++] = 806, ids[(*n)++] = 987654;
  for (uint32_t id = 800; release && id <= last_field(); id++) ids[(*n)++] = id;
  if (is("garbage")) *n = 1u << 31;
  return status;
}

rdc_status_t rdc_telemetry_fields_value_get(rdc_gpu_field_t* fields, uint32_t n, rdc_field_value_f callback,
                                            void* user_data) {
  note("get", fields, n);
  if (!started) return RDC_ST_FAIL_LOAD_MODULE;
  rdc_status_t status = misbehave("get");
  /* The newest release starts HSA once, and reports a failure for the rest of its life. */
  static int hsa_failed = -1;
  if (hsa_failed < 0) hsa_failed = setting("hsa_fails");
  if (hsa_failed) return RDC_ST_FAIL_LOAD_MODULE;
  while (look_up(fields[0].gpu_index)->node == setting("hang_node") && fields[0].gpu_index != 1023) sleep(1);
  while (release && n >= 18) sleep(1);
  if (is("slow")) usleep(10000 * n);

  rdc_gpu_field_value_t values[16];
  for (uint32_t done = 0; done < n && status == RDC_ST_OK;) {
    uint32_t batch = 0;
    memset(values, 0xAB, sizeof values);
    for (; batch < 16 && done < n; batch++, done++) {
      rdc_gpu_field_t f = fields[release >= 702 ? n - 1 - done : done]; /* batched releases regroup */
      values[batch].gpu_index = f.gpu_index;
      values[batch].field_value.field_id = f.field_id;
      values[batch].field_value.status = RDC_ST_OK;
      sample(f, &values[batch].field_value);
      share_call(&values[batch].field_value, fields, n);
      if (is("garbage")) garble(&values[batch]);
    }
    status = hand_over((delivery_t){callback, values, batch, user_data});
  }
  return status;
}

rdc_status_t rdc_telemetry_fields_watch(rdc_gpu_field_t* fields, uint32_t n) {
  note("watch", fields, n);
  return misbehave("watch");
}

rdc_status_t rdc_telemetry_fields_unwatch(rdc_gpu_field_t* fields, uint32_t n) {
  note("unwatch", fields, n);
  return misbehave("unwatch");
}
