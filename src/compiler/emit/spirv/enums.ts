// The numbers that we use from the SPIR-V specification, under the names in the Khronos headers.

export const Op = {
  Undef: 1,
  Name: 5,
  Extension: 10,
  ExtInstImport: 11,
  ExtInst: 12,
  MemoryModel: 14,
  EntryPoint: 15,
  ExecutionMode: 16,
  Capability: 17,
  TypeVoid: 19,
  TypeBool: 20,
  TypeInt: 21,
  TypeFloat: 22,
  TypeVector: 23,
  TypeArray: 28,
  TypeStruct: 30,
  TypePointer: 32,
  TypeFunction: 33,
  ConstantTrue: 41,
  ConstantFalse: 42,
  Constant: 43,
  ConstantComposite: 44,
  Function: 54,
  FunctionEnd: 56,
  Variable: 59,
  Load: 61,
  Store: 62,
  AccessChain: 65,
  Decorate: 71,
  MemberDecorate: 72,
  VectorExtractDynamic: 77,
  CompositeConstruct: 80,
  CompositeExtract: 81,
  ConvertFToU: 109,
  ConvertFToS: 110,
  ConvertSToF: 111,
  ConvertUToF: 112,
  UConvert: 113,
  SConvert: 114,
  FConvert: 115,
  ConvertUToPtr: 120,
  Bitcast: 124,
  SNegate: 126,
  FNegate: 127,
  IAdd: 128,
  FAdd: 129,
  ISub: 130,
  FSub: 131,
  IMul: 132,
  FMul: 133,
  UDiv: 134,
  SDiv: 135,
  FDiv: 136,
  UMod: 137,
  IAddCarry: 149,
  IsNan: 156,
  LogicalEqual: 164,
  LogicalNotEqual: 165,
  LogicalOr: 166,
  LogicalAnd: 167,
  LogicalNot: 168,
  Select: 169,
  IEqual: 170,
  INotEqual: 171,
  ULessThan: 176,
  SLessThan: 177,
  ULessThanEqual: 178,
  SLessThanEqual: 179,
  FOrdEqual: 180,
  FUnordNotEqual: 183,
  FOrdLessThan: 184,
  FOrdLessThanEqual: 188,
  ShiftRightLogical: 194,
  ShiftRightArithmetic: 195,
  ShiftLeftLogical: 196,
  BitwiseOr: 197,
  BitwiseXor: 198,
  BitwiseAnd: 199,
  Not: 200,
  BitCount: 205,
  ControlBarrier: 224,
  AtomicLoad: 227,
  AtomicExchange: 229,
  AtomicCompareExchange: 230,
  AtomicIAdd: 234,
  AtomicSMin: 236,
  AtomicUMin: 237,
  AtomicSMax: 238,
  AtomicUMax: 239,
  AtomicAnd: 240,
  AtomicOr: 241,
  AtomicXor: 242,
  Phi: 245,
  LoopMerge: 246,
  SelectionMerge: 247,
  Label: 248,
  Branch: 249,
  BranchConditional: 250,
  Return: 253,
  GroupNonUniformBallot: 339,
  GroupNonUniformShuffle: 345,
  SDot: 4450,
  UDot: 4451,
  TypeCooperativeMatrixKHR: 4456,
  CooperativeMatrixLoadKHR: 4457,
  CooperativeMatrixMulAddKHR: 4459,
  CooperativeMatrixLengthKHR: 4460,
  AtomicFAddEXT: 6035,
} as const;

export const Capability = {
  Shader: 1,
  Float16: 9,
  Float64: 10,
  Int64: 11,
  Int64Atomics: 12,
  Int16: 22,
  Int8: 39,
  GroupNonUniform: 61,
  GroupNonUniformBallot: 64,
  GroupNonUniformShuffle: 65,
  StorageBuffer16BitAccess: 4433,
  StorageBuffer8BitAccess: 4448,
  DenormPreserve: 4464,
  SignedZeroInfNanPreserve: 4466,
  RoundingModeRTE: 4467,
  VulkanMemoryModel: 5345,
  PhysicalStorageBufferAddresses: 5347,
  DotProductInput4x8BitPacked: 6018,
  DotProduct: 6019,
  CooperativeMatrixKHR: 6022,
  AtomicFloat32AddEXT: 6033,
  AtomicFloat64AddEXT: 6034,
} as const;

export const AddressingModel = { PhysicalStorageBuffer64: 5348 } as const;

export const MemoryModel = { GLSL450: 1, Vulkan: 3 } as const;

export const ExecutionModel = { GLCompute: 5 } as const;

export const ExecutionMode = {
  LocalSize: 17,
  DenormPreserve: 4459,
  SignedZeroInfNanPreserve: 4461,
  RoundingModeRTE: 4462,
} as const;

export const StorageClass = {
  Input: 1,
  Workgroup: 4,
  Function: 7,
  PushConstant: 9,
  PhysicalStorageBuffer: 5349,
} as const;

export const Decoration = {
  Block: 2,
  BuiltIn: 11,
  Volatile: 21,
  Coherent: 23,
  NonWritable: 24,
  Offset: 35,
  NoContraction: 42,
} as const;

export const BuiltIn = {
  WorkgroupId: 26,
  LocalInvocationIndex: 29,
  SubgroupId: 40,
  SubgroupLocalInvocationId: 41,
} as const;

export const Scope = { Device: 1, Workgroup: 2, Subgroup: 3, QueueFamily: 5 } as const;

export const MemorySemanticsMask = {
  AcquireRelease: 0x8,
  UniformMemory: 0x40,
  WorkgroupMemory: 0x100,
  MakeAvailable: 0x2000,
  MakeVisible: 0x4000,
  Volatile: 0x8000,
} as const;

export const MemoryAccessMask = { Aligned: 0x2, NonPrivatePointer: 0x20 } as const;

export const PackedVectorFormat = { PackedVectorFormat4x8Bit: 0 } as const;

export const CooperativeMatrixUse = { MatrixAKHR: 0, MatrixBKHR: 1, MatrixAccumulatorKHR: 2 } as const;

export const CooperativeMatrixLayout = { RowMajorKHR: 0, ColumnMajorKHR: 1 } as const;

export const CooperativeMatrixOperandsMask = {
  MatrixASignedComponentsKHR: 0x1,
  MatrixBSignedComponentsKHR: 0x2,
  MatrixCSignedComponentsKHR: 0x4,
  MatrixResultSignedComponentsKHR: 0x8,
} as const;

export const GLSLstd450 = {
  RoundEven: 2,
  Trunc: 3,
  FAbs: 4,
  SAbs: 5,
  Floor: 8,
  Ceil: 9,
  Sqrt: 31,
  FMin: 37,
  UMin: 38,
  SMin: 39,
  FMax: 40,
  UMax: 41,
  SMax: 42,
  Fma: 50,
  FindUMsb: 75,
} as const;
