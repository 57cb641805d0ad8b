// Sends and serves Gets of a vendor's class, on the host's first port.
//
//   vendor_mads get OUI PKEY_INDEX MILLISECONDS [LID GID]...   sends all at once; then prints, for each, the
//                                                              reply's status and LID, or "silence"
//   vendor_mads serve OUI                                      answers each with status 0
#include <arpa/inet.h>
#include <endian.h>
#include <err.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kClass = 0x3A, kMadSize = sizeof(struct umad_vendor_packet) };

static int port, agent;
static uint8_t oui[3];
static ib_user_mad_t* buffer;
static struct umad_vendor_packet* mad;

static int number(const char* text) { return (int)strtol(text, NULL, 0); }

static void transmit(int milliseconds) {
  buffer->addr.qpn = htobe32(1);
  buffer->addr.qkey = htobe32(UMAD_QKEY);
  if (umad_send(port, agent, buffer, kMadSize, milliseconds, 0) < 0) err(1, "umad_send");
}

static void receive(void) {
  int length = kMadSize;
  if (umad_recv(port, buffer, &length, -1) < 0) err(1, "umad_recv");
}

static void serve(void) {
  puts("ready");
  fflush(stdout);
  for (;;) {
    receive();
    mad->mad_hdr.method = UMAD_METHOD_GET_RESP;
    transmit(0);
  }
}

static void get(int pkey_index, int milliseconds, size_t count, char** targets) {
  for (size_t i = 0; i < count; ++i) {
    *mad = (struct umad_vendor_packet){.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                                                   .mgmt_class = kClass,
                                                   .class_version = 1,
                                                   .method = UMAD_METHOD_GET,
                                                   .tid = htobe64(i)},
                                       .oui = {oui[0], oui[1], oui[2]}};
    buffer->addr = (ib_mad_addr_t){.lid = htobe16((uint16_t)number(targets[2 * i])),
                                   .grh_present = 1,
                                   .hop_limit = 1,
                                   .pkey_index = (uint16_t)pkey_index};
    if (inet_pton(AF_INET6, targets[2 * i + 1], buffer->addr.gid) != 1) errx(2, "bad GID");
    transmit(milliseconds);
  }
  struct {
    unsigned status, lid;
  }* replies = calloc(count + 1, sizeof *replies);
  if (!replies) err(1, "calloc");
  for (size_t i = 0; i < count; ++i) {
    receive();
    const uint32_t index = (uint32_t)be64toh(mad->mad_hdr.tid);
    if (buffer->status != 0 || index >= count) continue;
    replies[index].status = be16toh(mad->mad_hdr.status);
    replies[index].lid = be16toh(buffer->addr.lid);
  }
  for (size_t i = 0; i < count; ++i) {
    replies[i].lid ? printf("%#x %u\n", replies[i].status, replies[i].lid) : puts("silence");
  }
  free(replies);
}

int main(int argc, char** argv) {
  const int serves = argc == 3 && strcmp(argv[1], "serve") == 0;
  if (!serves && argc < 5) errx(2, "too few arguments");
  for (int i = 0; i < 3; ++i) oui[i] = (uint8_t)(number(argv[2]) >> (16 - 8 * i));
  long methods[16 / sizeof(long)] = {serves << UMAD_METHOD_GET};
  port = umad_open_port(NULL, 0);
  if (port < 0) errx(1, "cannot open the port");
  agent = umad_register_oui(port, kClass, 0, oui, methods);
  if (agent < 0) errx(1, "cannot register");
  buffer = umad_alloc(1, umad_size() + kMadSize);
  mad = umad_get_mad(buffer);
  serves ? serve() : get(number(argv[3]), number(argv[4]), (size_t)(argc - 5) / 2, argv + 5);
  return 0;
}
