/* A stand-in for librdc_bootstrap. It knows the names that mark a release, and
   those whose ids have moved. */
#define LEVELS 1
#include "root.h"

static const struct {
  const char* name;
  int id, first, last;
} names[] = {
    {"RDC_FI_PROF_MEAN_OCCUPANCY_PER_CU", 800, 602, 602},
    {"RDC_FI_PROF_MEAN_OCCUPANCY_PER_ACTIVE_CU", 801, 602, 602},
    {"RDC_FI_PROF_ACTIVE_CYCLES", 802, 602, 602},
    {"RDC_FI_PROF_ACTIVE_WAVES", 803, 602, 602},
    {"RDC_FI_PROF_ELAPSED_CYCLES", 804, 602, 602},
    {"RDC_FI_PROF_EVAL_MEM_R_BW", 805, 602, 602},
    {"RDC_FI_PROF_OCCUPANCY_PERCENT", 800, 603, 9999},
    {"RDC_FI_PROF_ACTIVE_CYCLES", 801, 603, 9999},
    {"RDC_FI_PROF_ACTIVE_WAVES", 802, 603, 9999},
    {"RDC_FI_PROF_ELAPSED_CYCLES", 803, 603, 9999},
    {"RDC_FI_PROF_EVAL_MEM_R_BW", 806, 603, 9999},
    {"RDC_FI_PROF_SM_ACTIVE", 812, 604, 9999},
    {"RDC_FI_PROF_KFD_ID", 854, 700, 701},
    {"RDC_FI_KFD_ID", 10, 702, 9999},
    {"RDC_FI_GFX_ACTIVITY_ACC", 509, 713, 9999},
    {"RDC_FI_GPU_ENERGY", 301, 714, 9999},
};

rdc_field_t get_field_id_from_name(const char* name) {
  int release = setting("release");
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (!strcmp(name, names[i].name) && names[i].first <= release && release <= names[i].last) return names[i].id;
  return RDC_FI_INVALID;
}

char* _Z17strncpy_with_nullPcPKcm(char* to, const char* from, size_t n) {
  snprintf(to, n, "%s", from);
  return to;
}
