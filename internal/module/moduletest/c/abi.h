/* The parts of AMD's rdc.h, RdcTelemetryLibInterface.h and amdsmi.h that a
   module and its host share. */
#include <stdint.h>

#define MAX_NUM_FIELDS 8192

typedef enum {
  RDC_ST_OK = 0,
  RDC_ST_FAIL_LOAD_MODULE = 3,
  RDC_ST_BAD_PARAMETER = 5,
  RDC_ST_UNKNOWN_ERROR = 0xFFFFFFFF
} rdc_status_t;
typedef enum { INTEGER = 0, DOUBLE, STRING, BLOB } rdc_field_type_t;
typedef enum { RDC_FI_INVALID = 0 } rdc_field_t;

typedef struct {
  rdc_field_t field_id;
  int status;
  uint64_t ts;
  rdc_field_type_t type;
  union {
    int64_t l_int;
    double dbl;
    char str[256];
  } value;
} rdc_field_value;

typedef struct {
  uint32_t gpu_index;
  rdc_field_value field_value;
} rdc_gpu_field_value_t;

typedef struct {
  uint32_t gpu_index;
  rdc_field_t field_id;
} rdc_gpu_field_t;

typedef rdc_status_t (*rdc_field_value_f)(rdc_gpu_field_value_t* values, uint32_t count, void* user_data);

typedef struct {
  uint64_t kfd_id;
  uint32_t node_id;
  uint32_t current_partition_id;
  uint32_t reserved[12];
} amdsmi_kfd_info_t;
