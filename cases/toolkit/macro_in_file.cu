// nvcc has included cuda_runtime.h before it reads this line.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1

#include "default_stream.cu"
