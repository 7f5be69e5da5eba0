// What a kernel on the host asks of the scheduler in threads.cpp.

struct Message {
  int words[8];
};

extern "C" {
extern unsigned shim_thread, shim_group[3];
void shim_barrier();
// Waits for the thread's wavefront, and gives what each lane sent. Lanes with no thread hold zeros.
const Message *shim_exchange(Message message);
}
