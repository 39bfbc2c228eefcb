// What generated kernels use of CUDA, for g++. It includes nothing, so that a build is quick.
extern "C" {
struct EmulatedIndex { unsigned x; };
extern EmulatedIndex threadIdx, blockIdx, gridDim;
void __syncthreads();
void __syncwarp();
unsigned long long emulated_shuffle(unsigned long long bits, int mask);
}

#define __global__
#define __device__ static
#define __launch_bounds__(...)
#define __align__(bytes)
// `extern __shared__ uint8 shared_memory[]` then declares a pointer, which each block sets to fresh memory.
#define __shared__ "C"
#define shared_memory (*emulated_shared)
#define __ldg(pointer) (*(pointer))
#define atomicOr(pointer, value) __atomic_fetch_or(pointer, value, __ATOMIC_RELAXED)
#define __int_as_float(bits) __builtin_bit_cast(float, int(bits))
#define __float_as_int(value) __builtin_bit_cast(int, value)
#define __longlong_as_double(bits) __builtin_bit_cast(double, (long long)(bits))
#define __double_as_longlong(value) __builtin_bit_cast(long long, value)

template <class Type> static inline Type __shfl_xor_sync(unsigned, Type value, int mask) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emulated_shuffle(bits, mask);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

#define UNARY(name) extern "C" double name(double); extern "C" float name##f(float);
#define BINARY(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
UNARY(sqrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(cbrt)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(exp) UNARY(log) UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma)
BINARY(copysign) BINARY(fmod) BINARY(pow)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
