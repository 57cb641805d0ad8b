#include "fabric/umad_port.h"

#include <endian.h>

#include <climits>

#include "fabric/device_thread.h"
#include "ib/mad.h"

namespace acmd {

UmadBuffer::UmadBuffer(Bytes bytes, Lid lid, uint8_t sl, uint16_t pkey_index) : UmadBuffer(bytes.size()) {
  constexpr uint32_t kGeneralServicesQueuePair = 1;
  store_bytes(message(), 0, bytes);
  ib_mad_addr_t& to = header().addr;
  to.qpn = htobe32(kGeneralServicesQueuePair);
  to.qkey = htobe32(kManagementQKey);
  to.lid = htobe16(lid.value);
  to.sl = sl;
  to.pkey_index = pkey_index;
}

void UmadBuffer::add_grh(Gid destination) {
  header().addr.grh_present = 1;
  destination.store(header().addr.gid);
}

bool UmadBuffer::send(int handle, int agent, Duration timeout) {
  const auto milliseconds = static_cast<int>(
      std::min<int64_t>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count(), INT_MAX));
  return handle >= 0 &&
         umad_send(handle, agent, &header(), static_cast<int>(message().size()), milliseconds, 0) >= 0;
}

Result<int> open_umad_port(const PortId& port) {
  if (umad_init() < 0) return fail("cannot start libibumad");
  const int handle = umad_open_port(port.device.c_str(), port.number);
  if (handle >= 0) return handle;
  // libibumad gives EIO for every failure to open the node.
  return fail("cannot open {} for management datagrams (this needs access to /dev/infiniband/umad*): {}",
              port, std::strerror(handle == -EIO ? errno : -handle));
}

void close_umad_port(int handle) {
  DeviceThread{}.run([handle] { umad_close_port(handle); });
}

}  // namespace acmd
