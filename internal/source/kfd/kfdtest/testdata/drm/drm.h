// linux/kfd_ioctl.h includes drm/drm.h only for the integer types, and Debian
// ships the one header without the other.
#include <linux/types.h>
