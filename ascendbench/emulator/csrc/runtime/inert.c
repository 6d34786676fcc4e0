/* Functions that torch_npu links or needs at start-up, and that have no effect here.
 * None reads its arguments, so one signature serves for all on x86-64 and aarch64.
 */
#include "../emulator.h"

#define ACCEPTED(name) API intptr_t name(void) { return ACL_SUCCESS; }
#define OPAQUE(name) API void *name(void) { static char nothing; return &nothing; }
#define REFUSED(name) API Status name(void) { return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, #name " is not emulated"); }

/* Logging and tuning */
ACCEPTED(MsprofRegisterCallback) ACCEPTED(aclAppLog) ACCEPTED(aclSetCompileopt) ACCEPTED(aclrtSetStreamAttribute)
ACCEPTED(aclrtSetStreamOverflowSwitch) ACCEPTED(HcclSetConfig)

/* Describing an operator to the compiler: what compiled_operators.c does not need */
OPAQUE(aclopCreateAttr) ACCEPTED(aclopDestroyAttr) ACCEPTED(aclSetTensorDescName)
ACCEPTED(aclSetTensorPlaceMent) ACCEPTED(aclSetTensorShape) ACCEPTED(aclopSetAttrBool) ACCEPTED(aclopSetAttrDataType)
ACCEPTED(aclopSetAttrFloat) ACCEPTED(aclopSetAttrInt) ACCEPTED(aclopSetAttrListBool) ACCEPTED(aclopSetAttrListFloat)
ACCEPTED(aclopSetAttrListInt) ACCEPTED(aclopSetAttrListListInt) ACCEPTED(aclopSetAttrString)

/* Asking for an operator's largest workspace makes no executor here. */
ACCEPTED(aclDestroyAclOpExecutor)

/* Several devices' communicators in one process, and dumps */
REFUSED(HcclCommInitAll)
REFUSED(aclmdlFinalizeDump) REFUSED(aclmdlInitDump) REFUSED(aclmdlSetDump)
REFUSED(aclrtGetFunctionAddr)
