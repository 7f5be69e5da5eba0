// The constants that HIP shares with CUDA, under CUDA's names.

export const CUDA_SUCCESS = 0;
export const CUDA_ERROR_NOT_READY = 600;

export const CU_STREAM_NON_BLOCKING = 0x1;
export const CU_STREAM_CAPTURE_MODE_RELAXED = 2;
export const CU_EVENT_BLOCKING_SYNC = 0x1;
export const CU_EVENT_DISABLE_TIMING = 0x2;

export const CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0;
export const CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1;

export const CU_MEM_ATTACH_GLOBAL = 0x1;
export const CU_DEVICE_CPU = -1;
export const CU_MEM_ADVISE_SET_READ_MOSTLY = 1;
export const CU_MEM_ADVISE_UNSET_READ_MOSTLY = 2;
export const CU_MEM_ADVISE_SET_PREFERRED_LOCATION = 3;
export const CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION = 4;
export const CU_MEM_ADVISE_SET_ACCESSED_BY = 5;
export const CU_MEM_ADVISE_UNSET_ACCESSED_BY = 6;
