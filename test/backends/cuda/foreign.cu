// A user's own kernels, which foreign.test.ts has nvcc compile.
struct Pair { int first, second; };

extern "C" __global__ void place(short step, int *out, double scale, const int *in, Pair pair) {
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int n = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x * blockDim.y * blockDim.z + thread;
  out[n] = (int)(in[n] * scale) + step * threadIdx.z + pair.first * threadIdx.y + pair.second;
}

extern "C" __global__ void __launch_bounds__(32) reverse(int *x) {
  __shared__ int fixed[8192];
  extern __shared__ int dynamic[];
  fixed[8191 - threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  dynamic[threadIdx.x] = fixed[8192 - blockDim.x + threadIdx.x];
  x[threadIdx.x] = dynamic[threadIdx.x];
}

__global__ void mangled() {}
