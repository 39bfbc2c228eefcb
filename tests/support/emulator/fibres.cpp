// Runs a kernel on the CPU, each CUDA thread as a fibre that gives way only at a barrier or a shuffle.
//
// STACK_BYTES comes from the command line. This file is never instrumented.
// With -DRACES it tells ThreadSanitizer that each fibre is a thread, and
// that nothing orders them but barriers and the ends of launches.
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#ifdef RACES
#include <sanitizer/tsan_interface.h>
#define SANITIZED(call) call
#else
#define SANITIZED(call)
#endif

extern "C" {
struct EmulatedIndex { unsigned x; } threadIdx, blockIdx, gridDim;
unsigned char* emulated_shared;
}

namespace {
constexpr int WARP = 32, MOST_THREADS = 1024, MOST_WORDS = 12;
enum State { READY, AT_BLOCK_BARRIER, AT_WARP_BARRIER, AT_SHUFFLE, DONE };
using Word = long long;
using Kernel = void (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

struct Fibre {
  ucontext_t context;
  State state;
  void* place;  // Where it waits.
  void* stack;
  void* thread;  // ThreadSanitizer's.
  unsigned long long offered, received;
  int mask;
  unsigned barriers[2];  // How many of the block's and of the warp's it has passed.
};

// Blocks take these in turn, so ThreadSanitizer sees other threads in neighbouring blocks. It slows down
// with each thread that it has ever seen.
Fibre crews[2][MOST_THREADS];
Fibre* fibres;

ucontext_t scheduler;
void* scheduler_thread;
Kernel kernel;
Word words[MOST_WORDS];
// Addresses that stand for events. Barriers alternate, as a thread may reach one before another leaves the last.
char launch_started, launch_ended;
char* barrier_events;

void give_way(State state, void* place) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.state = state;
  fibre.place = place;
  SANITIZED(__tsan_switch_to_fiber(scheduler_thread, __tsan_switch_to_fiber_no_sync));
  swapcontext(&fibre.context, &scheduler);
}

void barrier(State state, void* place) {
  bool is_warp = state == AT_WARP_BARRIER;
  int group = is_warp ? 1 + threadIdx.x / WARP : 0;
  [[maybe_unused]] char* event = barrier_events + 2 * group + fibres[threadIdx.x].barriers[is_warp]++ % 2;
  SANITIZED(__tsan_release(event));
  give_way(state, place);
  SANITIZED(__tsan_acquire(event));
}

void run_thread() {
  SANITIZED(__tsan_acquire(&launch_started));
  const Word* w = words;
  kernel(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]);
  SANITIZED(__tsan_release(&launch_ended));
  give_way(DONE, nullptr);
}

// Wakes threads first..last if all wait at one place in this way.
bool release(int first, int last, State state) {
  for (int i = first; i < last; ++i)
    if (fibres[i].state != state || fibres[i].place != fibres[first].place) return false;
  for (int i = first; i < last; ++i) {
    if (state == AT_SHUFFLE) fibres[i].received = fibres[i ^ fibres[i].mask].offered;
    fibres[i].state = READY;
  }
  return true;
}

void start(Fibre& fibre) {
  if (!fibre.stack) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    fibre.stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    getcontext(&fibre.context);
    SANITIZED(fibre.thread = __tsan_create_fiber(0));
  }
  fibre.context.uc_stack = {fibre.stack, 0, STACK_BYTES};
  makecontext(&fibre.context, run_thread, 0);
  fibre.state = READY;
  fibre.barriers[0] = fibre.barriers[1] = 0;
}

// Whether every thread finished. If not, some wait at a barrier that the others never reach.
bool run_block(int threads, bool backwards) {
  for (int i = 0; i < threads; ++i) start(fibres[i]);
  for (bool woke = true; woke;) {
    for (int turn = 0; turn < threads; ++turn) {
      Fibre& fibre = fibres[threadIdx.x = backwards ? threads - 1 - turn : turn];
      if (fibre.state != READY) continue;
      SANITIZED(__tsan_switch_to_fiber(fibre.thread, __tsan_switch_to_fiber_no_sync));
      swapcontext(&scheduler, &fibre.context);
    }
    woke = release(0, threads, AT_BLOCK_BARRIER);
    for (int first = 0; first < threads; first += WARP)
      woke |= release(first, first + WARP, AT_SHUFFLE) || release(first, first + WARP, AT_WARP_BARRIER);
  }
  bool finished = true;
  for (int i = 0; i < threads; ++i) finished &= fibres[i].state == DONE;
  return finished;
}
}  // namespace

extern "C" {
void __syncthreads() { barrier(AT_BLOCK_BARRIER, __builtin_return_address(0)); }
void __syncwarp() { barrier(AT_WARP_BARRIER, __builtin_return_address(0)); }

unsigned long long emulated_shuffle(unsigned long long bits, int mask) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.offered = bits;
  fibre.mask = mask;
  give_way(AT_SHUFFLE, nullptr);
  return fibre.received;
}

// Bytes of 0xff are NaN in either float, and an index that is out of range.
void* emulated_alloc(size_t size) {
  void* memory = malloc(size);
  return memory ? memset(memory, 0xff, size) : nullptr;
}

void emulated_free(void* memory) { free(memory); }

bool emulated_launch(Kernel function, int blocks, int threads, size_t shared, const Word* given, int count,
                     bool backwards) {
  kernel = function;
  memcpy(words, given, count * sizeof(Word));
  gridDim.x = blocks;
  SANITIZED(scheduler_thread = __tsan_get_current_fiber());
  std::vector<void*> held;
  bool finished = true;
  for (int turn = 0; turn < blocks && finished; ++turn) {
    fibres = crews[turn % 2];
    blockIdx.x = backwards ? blocks - 1 - turn : turn;
    // No two blocks of a launch have the same addresses, which would look like a race or an order.
    held.push_back(emulated_shared = (unsigned char*)emulated_alloc(shared));
    held.push_back(barrier_events = (char*)malloc(2 * (1 + MOST_THREADS / WARP)));
    SANITIZED(__tsan_release(&launch_started));
    finished = run_block(threads, backwards);
  }
  SANITIZED(__tsan_acquire(&launch_ended));
  for (void* memory : held) free(memory);
  return finished;
}
}
