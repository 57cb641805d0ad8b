// Preloaded into a program, this counts its allocations in the first 8 bytes of the file $ALLOCATION_COUNT.
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
// NOLINTEND(bugprone-reserved-identifier)

static _Atomic uint64_t before_main;
static _Atomic uint64_t* allocations = &before_main;

__attribute__((constructor)) static void map_counter(void) {
  const char* const path = getenv("ALLOCATION_COUNT");
  const int fd = path ? open(path, O_RDWR) : -1;
  void* const shared = mmap(NULL, sizeof before_main, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (shared == MAP_FAILED) abort();
  close(fd);
  allocations = shared;
}

void* malloc(size_t size) {
  ++*allocations;
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) {
  ++*allocations;
  return __libc_calloc(count, size);
}

void* realloc(void* memory, size_t size) {
  ++*allocations;
  return __libc_realloc(memory, size);
}

void* aligned_alloc(size_t alignment, size_t size) {
  ++*allocations;
  return __libc_memalign(alignment, size);
}
