// Runs a grid on the host, one group after another, with a fiber for each thread. A thread runs until it has to wait.
// Switching is by _longjmp, which makes no system call. Its fortified form refuses to change stacks.
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include "shim.h"

constexpr unsigned MAX_THREADS = 1024, MAX_LANES = 64, MIN_LANES = 32;
constexpr unsigned STACK_BYTES = 256 << 10, SHARED_BYTES = 64 << 10, GUARD_BYTES = 4096;
constexpr unsigned char JUNK = 0xcd;

extern "C" {
unsigned shim_thread, shim_group[3];
alignas(16) unsigned char scratch[SHARED_BYTES + GUARD_BYTES];
}

struct Meeting {
  unsigned members, arrived, round;
};

struct Wavefront {
  Meeting meeting;
  // A thread may send its next message before the others have read its last.
  Message messages[2][MAX_LANES];
};

struct Thread {
  jmp_buf place;
  const Meeting *awaited;
  unsigned round;
  bool started, finished;
  alignas(16) char stack[STACK_BYTES];
};

static Thread threads[MAX_THREADS];
static Wavefront wavefronts[MAX_THREADS / MIN_LANES];
static Meeting group;
static jmp_buf scheduler;
static unsigned lanes;
static void (*kernel)(const void *);
static const void *arguments;

static void yield() {
  if (!_setjmp(threads[shim_thread].place)) _longjmp(scheduler, 1);
}

static void meet(Meeting &meeting) {
  Thread &thread = threads[shim_thread];
  thread.awaited = &meeting;
  thread.round = meeting.round;
  if (++meeting.arrived == meeting.members) meeting = {meeting.members, 0, meeting.round + 1};
  yield();
}

extern "C" void shim_barrier() { meet(group); }

extern "C" const Message *shim_exchange(Message message) {
  Wavefront &wavefront = wavefronts[shim_thread / lanes];
  Message *messages = wavefront.messages[wavefront.meeting.round % 2];
  messages[shim_thread % lanes] = message;
  meet(wavefront.meeting);
  return messages;
}

// A fiber serves the same thread of every group.
static void serve() {
  for (;;) {
    kernel(arguments);
    threads[shim_thread].finished = true;
    yield();
  }
}

static void resume(Thread &thread) {
  if (_setjmp(scheduler)) return;
  if (thread.started) _longjmp(thread.place, 1);
  thread.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {thread.stack, 0, STACK_BYTES};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

static void start_group(unsigned count) {
  group = {count, 0, 0};
  memset(wavefronts, 0, sizeof wavefronts);
  for (unsigned n = 0; n < count; n++) {
    Thread &thread = threads[n];
    wavefronts[n / lanes].meeting.members++;
    thread.awaited = nullptr;
    // One that was left waiting starts afresh.
    thread.started = thread.finished;
    thread.finished = false;
  }
}

// Gives whether every thread finished. The last thread goes first, so that code which counts on the natural order fails.
static bool run_group(unsigned count) {
  start_group(count);
  unsigned finished = 0;
  for (bool moved = true; moved;) {
    moved = false;
    for (shim_thread = count; shim_thread-- > 0;) {
      Thread &thread = threads[shim_thread];
      if (thread.finished || (thread.awaited && thread.awaited->round == thread.round)) continue;
      resume(thread);
      finished += thread.finished;
      moved = true;
    }
  }
  return finished == count;
}

// Gives null, or what went wrong.
extern "C" const char *shim_launch(void (*entry)(const void *), const void *block, const unsigned groups[3],
                                   unsigned count, unsigned wavefront, unsigned shared_bytes) {
  kernel = entry;
  arguments = block;
  lanes = wavefront;
  for (shim_group[2] = 0; shim_group[2] < groups[2]; shim_group[2]++)
    for (shim_group[1] = 0; shim_group[1] < groups[1]; shim_group[1]++)
      for (shim_group[0] = 0; shim_group[0] < groups[0]; shim_group[0]++) {
        memset(scratch, JUNK, shared_bytes + GUARD_BYTES);
        if (!run_group(count)) return "some threads wait for others that never come";
        for (unsigned n = 0; n < GUARD_BYTES; n++)
          if (scratch[shared_bytes + n] != JUNK) return "a thread wrote beyond its shared memory";
      }
  return nullptr;
}
