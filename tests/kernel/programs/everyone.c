// Resolves many addresses through librdmacm, as a rank does at a job's start, and prints one line of JSON.
//
//   everyone now|signal addr|route UNDER_WAY PAUSE_MS ADDRESS...
//
// With "signal" it prints "ready" and waits for SIGUSR1. With "addr" it stops after rdma_resolve_addr.
// Before each address it rests for a random time of up to PAUSE_MS.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kTimeoutMs = 5000 };

struct Question {
  struct rdma_cm_id* id;
  struct addrinfo* address;
  double start;
};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void wait_for_signal(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  sigprocmask(SIG_BLOCK, &set, NULL);
  puts("ready");
  fflush(stdout);
  sigwaitinfo(&set, NULL);
}

int main(int argc, char** argv) {
  if (argc < 6) errx(2, "usage: everyone now|signal addr|route UNDER_WAY PAUSE_MS ADDRESS...");
  const bool routes = strcmp(argv[2], "route") == 0;
  const int under_way = atoi(argv[3]), pause_ms = atoi(argv[4]), count = argc - 5;
  struct rdma_event_channel* const channel = rdma_create_event_channel();
  struct Question* const questions = calloc(count, sizeof(*questions));
  if (!channel) err(2, "no event channel");
  for (int i = 0; i < count; i++) {
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(argv[5 + i], "7000", &hints, &questions[i].address) != 0) errx(2, "%s?", argv[5 + i]);
    if (rdma_create_id(channel, &questions[i].id, &questions[i], RDMA_PS_TCP) != 0) err(2, "no ID");
  }
  if (strcmp(argv[1], "signal") == 0) wait_for_signal();

  srand(getpid());
  double slowest = 0;
  int asked = 0, resolved = 0, failed = 0;
  char gid[INET6_ADDRSTRLEN] = "";
  while (resolved + failed < count) {
    while (asked < count && asked - resolved - failed < under_way) {
      struct Question* const next = &questions[asked++];
      if (pause_ms) usleep(rand() % pause_ms * 1000);
      next->start = now();
      failed += rdma_resolve_addr(next->id, NULL, next->address->ai_addr, kTimeoutMs) != 0;
    }
    struct rdma_cm_event* event = NULL;
    if (resolved + failed == asked) continue;
    if (rdma_get_cm_event(channel, &event) != 0) err(2, "no event");
    const struct Question* const question = event->id->context;
    if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED) {
      if (now() - question->start > slowest) slowest = now() - question->start;
      inet_ntop(AF_INET6, &event->id->route.addr.addr.ibaddr.dgid, gid, sizeof(gid));
      if (routes) failed += rdma_resolve_route(event->id, kTimeoutMs) != 0;
      resolved += !routes;
    } else {
      ++*(event->event == RDMA_CM_EVENT_ROUTE_RESOLVED ? &resolved : &failed);
    }
    rdma_ack_cm_event(event);
  }
  printf("{\"resolved\": %d, \"failed\": %d, \"slowest_address\": %.4f, \"last_gid\": \"%s\"}\n", resolved,
         failed, slowest, gid);
  return 0;
}
