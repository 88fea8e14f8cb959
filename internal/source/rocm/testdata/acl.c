// A double of the HSAIL compiler. No package has acl.h, so its types are declared
// here. INIT is a statement that aclCompilerInit runs first.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef INIT
#define INIT
#endif

typedef enum { ACL_SUCCESS, ACL_ERROR, ACL_INVALID_ARG } acl_error;
typedef enum { ACL_VERSION_ERROR, ACL_VERSION_0_7, ACL_VERSION_0_8, ACL_VERSION_0_8_1 } aclCLVersion;
typedef struct { aclCLVersion version; } aclCompiler;

static int compilers;
int count_compilers(void) { return compilers; }

aclCompiler *aclCompilerInit(void *options, acl_error *error) {
  static aclCompiler compiler = {ACL_VERSION_0_8_1};
  *error = ACL_ERROR;
  INIT;
  *error = ACL_SUCCESS, compilers++;
  return &compiler;
}

acl_error aclCompilerFini(aclCompiler *compiler) {
  compilers--;
  return ACL_SUCCESS;
}

aclCLVersion aclCompilerVersion(aclCompiler *compiler, acl_error *error) {
  *error = ACL_SUCCESS;
  return compiler->version;
}

const char *aclGetErrorString(acl_error error) { return error ? "it went wrong" : "all is well"; }

#define GIVE(...) do {                          \
    const char *all[] = {__VA_ARGS__};          \
    if (names) memcpy(names, all, sizeof all);  \
    if (size) *size = sizeof all / sizeof *all; \
    return ACL_SUCCESS;                         \
  } while (0)

acl_error aclGetArchInfo(const char **names, size_t *size) { GIVE("x86", "hsail", "hsail64"); }

acl_error aclGetDeviceInfo(const char *arch, const char **names, size_t *size) {
  if (!strcmp(arch, "hsail")) GIVE(NULL, "Fiji");
  if (!strcmp(arch, "hsail64")) GIVE("Fiji", "gfx900");
  return ACL_INVALID_ARG;
}

#define UNCALLED(name) void name(void) { abort(); }
UNCALLED(aclVersionSize)
UNCALLED(aclGetTargetInfo)
UNCALLED(aclGetTargetInfoFromChipID)
UNCALLED(aclGetArchitecture)
UNCALLED(aclGetChipOptions)
UNCALLED(aclGetFamily)
UNCALLED(aclGetChip)
UNCALLED(aclBinaryInit)
UNCALLED(aclBinaryFini)
UNCALLED(aclReadFromFile)
UNCALLED(aclReadFromMem)
UNCALLED(aclWriteToFile)
UNCALLED(aclWriteToMem)
UNCALLED(aclCreateFromBinary)
UNCALLED(aclBinaryVersion)
UNCALLED(aclInsertSection)
UNCALLED(aclInsertSymbol)
UNCALLED(aclExtractSection)
UNCALLED(aclExtractSymbol)
UNCALLED(aclRemoveSection)
UNCALLED(aclRemoveSymbol)
UNCALLED(aclQueryInfo)
UNCALLED(aclDbgAddArgument)
UNCALLED(aclDbgRemoveArgument)
UNCALLED(aclCompile)
UNCALLED(aclLink)
UNCALLED(aclGetCompilerLog)
UNCALLED(aclRetrieveType)
UNCALLED(aclSetType)
UNCALLED(aclConvertType)
UNCALLED(aclDisassemble)
UNCALLED(aclGetDeviceBinary)
UNCALLED(aclValidateBinaryImage)
UNCALLED(aclJITObjectImageCreate)
UNCALLED(aclJITObjectImageCopy)
UNCALLED(aclJITObjectImageDestroy)
UNCALLED(aclJITObjectImageFinalize)
UNCALLED(aclJITObjectImageSize)
UNCALLED(aclJITObjectImageData)
UNCALLED(aclJITObjectImageGetGlobalsSize)
UNCALLED(aclJITObjectImageIterateSymbols)
UNCALLED(aclDumpBinary)
UNCALLED(aclGetKstatsSI)
UNCALLED(aclInsertKernelStatistics)
UNCALLED(aclFreeMem)
