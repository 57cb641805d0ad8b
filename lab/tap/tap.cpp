// Preloaded into OpenSM, ahead of umad2sim. Subnet administration goes to and from the hub whole, as after
// the kernel's RMPP reassembly. Subnet management goes to ibsim, and the hub hears what the SM sets on ports.
#include <dlfcn.h>
#include <infiniband/umad_sm.h>
#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "wire/mad.h"

using namespace lab;  // NOLINT(google-build-using-namespace): the library's calls are global.

#define NEXT(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

constexpr int kHub = 3;  // Inherited.
std::atomic<int> sa_agent = -1;

std::span<uint8_t> mad_in(void* umad, int length) {
  return {static_cast<uint8_t*>(umad) + kUmadHeader, static_cast<size_t>(length)};
}

// Mends two faults of ibsim's end ports. They do not offer client reregistration. And they forget the
// subnet time-out, so that OpenSM's next Set would copy their 2.4 hours.
void mend_port_info(std::span<uint8_t> mad) {
  constexpr size_t kCapabilityMask = kSmpData + 20, kSubnetTimeout = kSmpData + 51;
  constexpr uint8_t kOpenSmsSubnetTimeout = 18;
  if (mad_attribute(mad) != UMAD_SM_ATTR_PORT_INFO || get_be(mad, kCapabilityMask, 4) == 0) return;
  mad[kCapabilityMask] |= 0x02;
  mad[kSubnetTimeout] = kOpenSmsSubnetTimeout;
}

// umad2sim's descriptor cannot be polled beside a real one, so a thread moves its input to a socket.
int relay_from_ibsim(int port) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) abort();
  std::thread{[port, out = ends[1]] {
    const auto next = NEXT(umad_recv);
    for (;;) {
      alignas(ib_user_mad) uint8_t umad[kUmadHeader + kMadSize]{};
      int length = kMadSize;
      if (next(port, umad, &length, -1) < 0) continue;
      mend_port_info(mad_in(umad, kMadSize));
      lab::send(out, Op::mad, umad);
    }
  }}.detach();
  return ends[0];
}

}  // namespace

int umad_register(int port, int mgmt_class, int version, uint8_t rmpp, long methods[16 / sizeof(long)]) {
  const int agent = NEXT(umad_register)(port, mgmt_class, version, rmpp, methods);
  if (mgmt_class == UMAD_CLASS_SUBN_ADM && methods && methods[0] != 0) sa_agent = agent;
  return agent;
}

int umad_send(int port, int agent, void* umad, int length, int timeout_ms, int retries) {
  static const auto next = NEXT(umad_send);
  const View mad = mad_in(umad, length);
  auto header = *static_cast<ib_user_mad*>(umad);
  if (mad_class(mad) == UMAD_CLASS_SUBN_ADM) {
    header.agent_id = 0;
    header.timeout_ms = static_cast<uint32_t>(timeout_ms);
    header.retries = static_cast<uint32_t>(retries);
    return lab::send(kHub, Op::mad, bytes_of(header), mad) ? 0 : -EIO;
  }
  if (mad_class(mad) == UMAD_CLASS_SUBN_DIRECTED_ROUTE && mad_method(mad) == UMAD_METHOD_SET &&
      (mad_attribute(mad) == UMAD_SM_ATTR_PORT_INFO || mad_attribute(mad) == UMAD_SM_ATTR_PKEY_TABLE ||
       mad_attribute(mad) == UMAD_SM_ATTR_GUID_INFO)) {
    lab::send(kHub, Op::subnet_set, bytes_of(header), mad);
  }
  return next(port, agent, umad, length, timeout_ms, retries);
}

// OpenSM calls this from one thread, with no time-out.
int umad_recv(int port, void* umad, int* length, int /*timeout_ms*/) {
  static const int ibsim = relay_from_ibsim(port);
  static Message message;
  static int source = -1;  // Where `message` came from, until OpenSM has taken it.
  while (source < 0) {
    pollfd inputs[] = {{ibsim, POLLIN, 0}, {kHub, POLLIN, 0}};
    if (ppoll(inputs, 2, nullptr, nullptr) <= 0) continue;
    const int ready = inputs[0].revents ? ibsim : kHub;
    if (!receive(ready, message)) _exit(EXIT_FAILURE);
    if (ready == ibsim || sa_agent >= 0) source = ready;
  }
  const int room = std::exchange(*length, static_cast<int>(message.size - kUmadHeader));
  if (*length > room) return -(errno = ENOSPC);
  message.copy_to(umad);
  auto& header = *static_cast<ib_user_mad*>(umad);
  if (std::exchange(source, -1) == kHub) header.agent_id = static_cast<uint32_t>(sa_agent);
  return static_cast<int>(header.agent_id);
}

// OpenSM has saved its state by now, and umad2sim would free what the relay is waiting on.
int umad_close_port(int /*port*/) {
  fflush(nullptr);
  _exit(EXIT_SUCCESS);
}

// A lab's SM has nothing to say in the machine's log.
extern "C" {
void openlog(const char*, int, int) {}
void syslog(int, const char*, ...) {}
void __syslog_chk(int, int, const char*, ...) {}  // NOLINT(bugprone-reserved-identifier)
}
