package rocm

// aclError is acl_error, where 0 is success.
type aclError uint32

// uncalled stands for a function that must exist, and that rdcd never calls.
type uncalled = func()

// acl is the HSAIL compiler's whole table.
type acl struct {
	CompilerInit    func(options uintptr, err *aclError) uintptr                     `sym:"aclCompilerInit"`
	CompilerFini    func(compiler uintptr) aclError                                  `sym:"aclCompilerFini"`
	CompilerVersion func(compiler uintptr, err *aclError) uint32                     `sym:"aclCompilerVersion"`
	GetErrorString  func(aclError) string                                            `sym:"aclGetErrorString"`
	GetArchInfo     func(names **byte, count *uintptr) aclError                      `sym:"aclGetArchInfo"`
	GetDeviceInfo   func(architecture string, names **byte, count *uintptr) aclError `sym:"aclGetDeviceInfo"`

	ValidateBinaryImage uncalled `sym:"aclValidateBinaryImage,optional"`

	VersionSize                  uncalled `sym:"aclVersionSize"`
	GetTargetInfo                uncalled `sym:"aclGetTargetInfo"`
	GetTargetInfoFromChipID      uncalled `sym:"aclGetTargetInfoFromChipID"`
	GetArchitecture              uncalled `sym:"aclGetArchitecture"`
	GetChipOptions               uncalled `sym:"aclGetChipOptions"`
	GetFamily                    uncalled `sym:"aclGetFamily"`
	GetChip                      uncalled `sym:"aclGetChip"`
	BinaryInit                   uncalled `sym:"aclBinaryInit"`
	BinaryFini                   uncalled `sym:"aclBinaryFini"`
	ReadFromFile                 uncalled `sym:"aclReadFromFile"`
	ReadFromMem                  uncalled `sym:"aclReadFromMem"`
	WriteToFile                  uncalled `sym:"aclWriteToFile"`
	WriteToMem                   uncalled `sym:"aclWriteToMem"`
	CreateFromBinary             uncalled `sym:"aclCreateFromBinary"`
	BinaryVersion                uncalled `sym:"aclBinaryVersion"`
	InsertSection                uncalled `sym:"aclInsertSection"`
	InsertSymbol                 uncalled `sym:"aclInsertSymbol"`
	ExtractSection               uncalled `sym:"aclExtractSection"`
	ExtractSymbol                uncalled `sym:"aclExtractSymbol"`
	RemoveSection                uncalled `sym:"aclRemoveSection"`
	RemoveSymbol                 uncalled `sym:"aclRemoveSymbol"`
	QueryInfo                    uncalled `sym:"aclQueryInfo"`
	DbgAddArgument               uncalled `sym:"aclDbgAddArgument"`
	DbgRemoveArgument            uncalled `sym:"aclDbgRemoveArgument"`
	Compile                      uncalled `sym:"aclCompile"`
	Link                         uncalled `sym:"aclLink"`
	GetCompilerLog               uncalled `sym:"aclGetCompilerLog"`
	RetrieveType                 uncalled `sym:"aclRetrieveType"`
	SetType                      uncalled `sym:"aclSetType"`
	ConvertType                  uncalled `sym:"aclConvertType"`
	Disassemble                  uncalled `sym:"aclDisassemble"`
	GetDeviceBinary              uncalled `sym:"aclGetDeviceBinary"`
	JITObjectImageCreate         uncalled `sym:"aclJITObjectImageCreate"`
	JITObjectImageCopy           uncalled `sym:"aclJITObjectImageCopy"`
	JITObjectImageDestroy        uncalled `sym:"aclJITObjectImageDestroy"`
	JITObjectImageFinalize       uncalled `sym:"aclJITObjectImageFinalize"`
	JITObjectImageSize           uncalled `sym:"aclJITObjectImageSize"`
	JITObjectImageData           uncalled `sym:"aclJITObjectImageData"`
	JITObjectImageGetGlobalsSize uncalled `sym:"aclJITObjectImageGetGlobalsSize"`
	JITObjectImageIterateSymbols uncalled `sym:"aclJITObjectImageIterateSymbols"`
	DumpBinary                   uncalled `sym:"aclDumpBinary"`
	GetKstatsSI                  uncalled `sym:"aclGetKstatsSI"`
	InsertKernelStatistics       uncalled `sym:"aclInsertKernelStatistics"`
	FreeMem                      uncalled `sym:"aclFreeMem"`
}

// aclVersions spells the values of aclCLVersion.
var aclVersions = map[uint32]string{1: "0.7", 2: "0.8", 3: "0.8.1", 4: "0.9", 5: "1.0"}
