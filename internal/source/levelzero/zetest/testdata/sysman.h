// The Sysman half of the Level Zero double.

static int sysman_started;

ze_result_t zesInit(uint32_t flags) {
  RECORD();
  if (getenv("ZES_ENABLE_SYSMAN")) return ZE_RESULT_ERROR_UNINITIALIZED; // the two ways exclude each other
  sysman_started = 1;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesDriverGet(uint32_t *count, zes_driver_handle_t *out) { return give_drivers(count, out); }

ze_result_t zesDeviceGet(zes_driver_handle_t driver, uint32_t *count, zes_device_handle_t *out) { return give_devices(driver, count, out); }

ze_result_t zesDeviceGetProperties(zes_device_handle_t device, zes_device_properties_t *p) {
  struct gpu *g = (struct gpu *)device;
  if (!sysman_started && !started_with_sysman) return ZE_RESULT_ERROR_UNINITIALIZED;
  BLANK(p, ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES);
  describe(g, &p->core);
  p->numSubdevices = g->tiles;
  strcpy(p->serialNumber, g->serial), strcpy(p->boardNumber, "Unknown"), strcpy(p->driverVersion, "1.2.3");
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesDevicePciGetProperties(zes_device_handle_t device, zes_pci_properties_t *p) {
  struct gpu *g = (struct gpu *)device;
  BLANK(p, ZES_STRUCTURE_TYPE_PCI_PROPERTIES);
  p->address = (zes_pci_address_t){g->domain, g->bus, g->device, 0};
  return ZE_RESULT_SUCCESS;
}

#define ENUMERATOR(function, type, wanted)                                        \
  ze_result_t function(zes_device_handle_t device, uint32_t *count, type *out) {  \
    void *all[24];                                                                \
    uint32_t n = 0;                                                               \
    ANSWER();                                                                     \
    for (struct part *p = ((struct gpu *)device)->parts; p->sort != END; p++)     \
      if (p->sort == wanted) all[n++] = p;                                        \
    return give(all, n, count, out);                                              \
  }
ENUMERATOR(zesDeviceEnumPowerDomains, zes_pwr_handle_t, POWER)
ENUMERATOR(zesDeviceEnumTemperatureSensors, zes_temp_handle_t, SENSOR)
ENUMERATOR(zesDeviceEnumFrequencyDomains, zes_freq_handle_t, CLOCK)
ENUMERATOR(zesDeviceEnumMemoryModules, zes_mem_handle_t, MEMORY)
ENUMERATOR(zesDeviceEnumEngineGroups, zes_engine_handle_t, ENGINE)

#define PART ((struct part *)h)
#define OWNER (&gpus[((char *)h - (char *)gpus) / sizeof *gpus])
#define PLACE(p) ((p)->onSubdevice = PART->tile != WHOLE, (p)->subdeviceId = PART->tile == WHOLE ? 0 : PART->tile)
#define READ() do { ANSWER(); if (OWNER == &gpus[1] && control("lost", 0)) return ZE_RESULT_ERROR_DEVICE_LOST; } while (0)

static uint64_t microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1000 * control("ms", now.tv_sec * 1000 + now.tv_nsec / 1000000);
}

ze_result_t zesPowerGetProperties(zes_pwr_handle_t h, zes_power_properties_t *p) {
  zes_power_ext_properties_t *more = p->pNext;
  p->pNext = NULL;
  BLANK(p, ZES_STRUCTURE_TYPE_POWER_PROPERTIES);
  PLACE(p);
  if (more && !control("old_driver", 0)) {
    EXPECT(more, ZES_STRUCTURE_TYPE_POWER_EXT_PROPERTIES);
    more->domain = PART->kind;
    memset(more->defaultLimit, 0xff, sizeof *more->defaultLimit);
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesPowerGetEnergyCounter(zes_pwr_handle_t h, zes_power_energy_counter_t *c) {
  READ();
  if (OWNER->tiles && PART->tile + 1 < control("tiles_only", 0)) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  c->timestamp = microseconds();
  c->energy = control("energy_base", 0) + c->timestamp * (uint64_t)PART->value;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesTemperatureGetProperties(zes_temp_handle_t h, zes_temp_properties_t *p) {
  BLANK(p, ZES_STRUCTURE_TYPE_TEMP_PROPERTIES);
  PLACE(p), p->type = PART->kind;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesTemperatureGetState(zes_temp_handle_t h, double *celsius) {
  READ();
  while (OWNER->bus == control("hang_bus", -1)) pause();
  *celsius = !control("nonsense", 0) ? PART->value : PART->kind == ZES_TEMP_SENSORS_GPU ? 0 : 255;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesFrequencyGetProperties(zes_freq_handle_t h, zes_freq_properties_t *p) {
  BLANK(p, ZES_STRUCTURE_TYPE_FREQ_PROPERTIES);
  PLACE(p), p->type = PART->kind;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesFrequencyGetState(zes_freq_handle_t h, zes_freq_state_t *s) {
  READ();
  BLANK(s, ZES_STRUCTURE_TYPE_FREQ_STATE);
  s->request = 9999, s->actual = control("nonsense", 0) ? NAN : PART->value;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesMemoryGetProperties(zes_mem_handle_t h, zes_mem_properties_t *p) {
  BLANK(p, ZES_STRUCTURE_TYPE_MEM_PROPERTIES);
  PLACE(p), p->location = PART->kind, p->physicalSize = OWNER->tiles ? OWNER->memory : 0;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesMemoryGetState(zes_mem_handle_t h, zes_mem_state_t *s) {
  READ();
  BLANK(s, ZES_STRUCTURE_TYPE_MEM_STATE);
  s->size = OWNER->memory - GiB;
  if (control("no_size", 0)) s->size = OWNER->memory;
  s->free = control("nonsense", 0) ? UINT64_MAX : control("all_free", 0) ? s->size : s->size - PART->value * GiB;
  if (control("no_size", 0)) s->size = 0;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesEngineGetProperties(zes_engine_handle_t h, zes_engine_properties_t *p) {
  BLANK(p, ZES_STRUCTURE_TYPE_ENGINE_PROPERTIES);
  PLACE(p), p->type = PART->kind;
  int video = p->type == ZES_ENGINE_GROUP_MEDIA_DECODE_SINGLE || p->type == ZES_ENGINE_GROUP_MEDIA_ENCODE_SINGLE;
  if (video && control("codecs", 0)) p->type = 14; // ZES_ENGINE_GROUP_MEDIA_CODEC_SINGLE, which is newer than this header
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesEngineGetActivity(zes_engine_handle_t h, zes_engine_stats_t *s) {
  READ();
  s->timestamp = microseconds();
  s->activeTime = s->timestamp / 100 * (uint64_t)PART->value * (control("nonsense", 0) ? 50 : 1);
  return ZE_RESULT_SUCCESS;
}
